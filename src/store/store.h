#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/job.h"
#include "model/notice.h"
#include "store/checkpoint_plan.h"
#include "store/sqlite.h"
#include "store/syncer.h"
#include "store/tallies.h"

namespace gl::store {

/// An encoded Context, which many jobs may share.
struct StoredContext {
  UserId uid = 0;
  std::string content;
};

/// Changes that are stored together. An empty value deletes.
struct Batch {
  std::map<JobId, Job> jobs;
  std::map<int64_t, std::shared_ptr<const StoredContext>> contexts;
  std::map<int64_t, std::optional<Notice>> notices;
  /// What is known of things other than jobs, by topic and subject.
  std::map<std::pair<std::string, std::string>, std::optional<std::string>> facts;

  Tallies tallies;  ///< To be added.

  [[nodiscard]] size_t size() const {
    return jobs.size() + contexts.size() + notices.size() + facts.size() + tallies.size();
  }
};

struct HistoryFilter {
  std::optional<UserId> uid;
  std::vector<JobState> states;
  std::string name;  ///< Part of the name or command.
  JobId sweep = 0;
  Duration ended_since{};
  int limit = 0;
};

/// The jobs, on disk. Whatever a call has stored survives a crash of the daemon.
class Store {
 public:
  /// If `boot_id` is not that of the last opening, running and attended jobs are marked lost.
  static Result<std::unique_ptr<Store>> open(const std::string& path, const std::string& boot_id,
                                             Duration now);

  /// Never gives an id that was stored before, not even if a power cut lost that job.
  Result<JobId> new_id();

  /// Whether no id had been given out when it was opened.
  [[nodiscard]] bool is_new() const { return is_new_; }

  /// All or none.
  Result<> save(const Batch& batch);

  /// Calls back, on another thread, when all that is stored would survive a power cut.
  void sync(Syncer::Done done) { syncer_->sync_soon(std::move(done)); }

  /// Empties the write-ahead log, which may still hold deleted environments.
  void purge_log() {
    syncer_->checkpoint_soon({.passive = checkpoints_.begin_extra(), .truncate = true});
  }

  void pad_log() { syncer_->pad_log(); }

  Result<std::optional<Job>> find(JobId id);

  /// The queued and the running, oldest first. `take` must not use the store.
  Result<> each_active_job(const std::function<void(Job&&)>& take);

  Result<std::optional<Job>> find_by_key(UserId uid, const std::string& key);

  /// The latest to end come first.
  Result<std::vector<Job>> history(const HistoryFilter& filter);

  /// Deletes up to `most` jobs that ended before then, and says how many.
  Result<int64_t> expire(Duration before, int most);

  Result<std::map<int64_t, StoredContext>> contexts();
  Result<std::vector<Notice>> notices();
  Result<Tallies> tallies(int64_t since_s, Grouping by) {
    return sum_tallies(database_, since_s, by);
  }
  Result<> thin(int64_t from_s, int64_t to_s, int64_t period_s) {
    return thin_tallies(database_, from_s, to_s, period_s);
  }
  Result<std::map<std::string, std::string>> facts(std::string_view topic);

  /// Gives back the unused ids and syncs, at a clean stop.
  Result<> close();

 private:
  explicit Store(Database database) : database_(std::move(database)) {}

  Result<> prepare(const std::string& path);
  Result<> recover(bool same_boot, const std::string& boot_id, Duration now);
  Result<> record_id_ceiling(JobId ceiling);
  Result<> write(const Batch& batch);
  void checkpoint_if_due();

  Database database_;
  Statement begin_;
  Statement commit_;
  Statement save_;
  Statement find_;
  Statement find_by_key_;
  Statement save_context_;
  Statement drop_context_;
  Statement save_notice_;
  Statement drop_notice_;
  Statement save_fact_;
  Statement drop_fact_;
  bool is_new_ = false;
  CheckpointPlan checkpoints_;

  // Ids below the synced ceiling may be given out: a reboot starts again from there.
  JobId next_id_ = 1;
  JobId recorded_ceiling_ = 0;
  std::atomic<JobId> synced_ceiling_ = 0;

  std::unique_ptr<Syncer> syncer_;
};

}  // namespace gl::store
