#pragma once

#include <deque>

#include "store/store.h"
#include "timeline.h"

namespace gl::simulation {

/// A disk that can fill up, is slow to sync, and loses in a power cut what has not been synced.
class FakeStore final : public store::Store {
 public:
  explicit FakeStore(Timeline& timeline) : timeline_(timeline) {}

  void set_full(bool is_full) { is_full_ = is_full; }
  /// For each new daemon.
  void reopen();
  void cut_power();

  Result<> save(const store::Batch& batch) override;
  void sync(Done done) override;
  std::optional<JobId> take_ids(size_t count) override;
  [[nodiscard]] bool has_ids(size_t count) const override;
  void reserve_ids(size_t count, Done done) override;
  Result<std::optional<Job>> find(JobId id) override;
  Result<std::optional<JobState>> state_of(JobId id) override;
  Result<std::optional<Job>> find_by_key(UserId uid, const std::string& key) override;
  Result<std::vector<PastAttempt>> attempts_of(JobId id) override;
  Result<> each_active_job(const std::function<void(Job&&)>& take) override;
  Result<std::set<JobId>> stored_ids(JobId first, JobId last) override;
  Result<std::map<int64_t, store::StoredContext>> contexts() override;
  Result<std::map<std::string, std::string>> facts(std::string_view topic) override;

 private:
  Timeline& timeline_;
  store::Batch written_;  ///< The sum of all batches.
  store::Batch synced_;
  std::deque<store::Batch> unsynced_;
  size_t batches_synced_ = 0;
  bool is_full_ = false;
  JobId next_id_ = 1;
  JobId id_ceiling_ = 1;
};

}  // namespace gl::simulation
