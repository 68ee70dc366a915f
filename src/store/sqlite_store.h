#pragma once

#include <atomic>

#include "store/checkpoint_plan.h"
#include "store/sqlite.h"
#include "store/store.h"
#include "store/syncer.h"

namespace gl::store {

class SqliteStore final : public Store {
 public:
  /// If `boot_id` is not that of the last opening, the fact `Reboot` is stored.
  static Result<std::unique_ptr<SqliteStore>> open(const std::string& path,
                                                   const std::string& boot_id, Moment now);

  Result<> save(const Batch& batch) override;
  void sync(Done done) override { syncer_->sync_soon(std::move(done)); }
  std::optional<JobId> take_ids(size_t count) override;
  [[nodiscard]] bool has_ids(size_t count) const override;
  void reserve_ids(size_t count, Done done) override;
  Result<std::optional<Job>> find(JobId id) override;
  Result<std::optional<JobState>> state_of(JobId id) override;
  Result<std::optional<Job>> find_by_key(UserId uid, const std::string& key) override;
  Result<std::vector<PastAttempt>> attempts_of(JobId id) override;
  Result<> each_active_job(const std::function<void(Job&&)>& take) override;
  Result<std::set<JobId>> stored_ids(JobId first, JobId last) override;
  Result<std::map<int64_t, StoredContext>> contexts() override;
  Result<std::map<std::string, std::string>> facts(std::string_view topic) override;

  Result<std::vector<Notice>> notices();

  /// Whether no id had been reserved when it was opened.
  [[nodiscard]] bool is_new() const { return is_new_; }

  /// Call each second. When that delays nobody, it empties the write-ahead log of any environment
  /// that has been deleted, and then returns true.
  bool tidy();

  /// Deletes up to `most` jobs that ended before then, and says how many.
  Result<int64_t> expire(Duration before, int most);
  /// Merges the tallies from `from_s` to `to_s` into periods of this length.
  Result<> thin(int64_t from_s, int64_t to_s, int64_t period_s);

  /// Gives back the unused ids and syncs, at a clean stop.
  Result<> close();

 private:
  explicit SqliteStore(Database database) : database_(std::move(database)) {}

  Result<> upgrade(bool same_boot, const std::string& boot_id, Moment now);
  Result<> prepare(const std::string& path);
  Result<> find_next_id(bool same_boot);
  Result<> record_id_ceiling(JobId ceiling);
  template <typename Value>
  Result<> write_once(const char* table, JobId id, const Value& value);
  Result<> write(const Batch& batch);
  void checkpoint_if_due();

  Database database_;
  Statement begin_;
  Statement commit_;
  Statement save_;
  Statement save_attempt_;
  Statement save_use_;
  Statement find_;
  Statement find_state_;
  Statement find_by_key_;
  Statement save_context_;
  Statement drop_context_;
  Statement save_notice_;
  Statement drop_notice_;
  Statement save_fact_;
  Statement drop_fact_;
  bool is_new_ = false;
  bool wrote_lately_ = false;
  bool purge_is_due_ = false;
  CheckpointPlan checkpoints_;

  // Ids below the synced ceiling may be given out: a reboot starts again from there.
  JobId next_id_ = 1;
  JobId recorded_ceiling_ = 0;
  std::atomic<JobId> synced_ceiling_ = 0;

  std::unique_ptr<Syncer> syncer_;
};

}  // namespace gl::store
