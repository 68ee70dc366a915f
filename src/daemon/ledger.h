#pragma once

#include <map>
#include <memory>
#include <set>

#include "daemon/lines.h"
#include "model/context.h"
#include "store/store.h"

namespace gl::daemon {

/// The active jobs, and their way to disk.
class Ledger {
 public:
  Ledger(Loop& loop, const Config& config, std::unique_ptr<store::Store> store)
      : loop_(loop), store_(std::move(store)), lines_(config), flush_(loop) {}

  /// In the order of their arrival. There may be very many, so prefer the sets below.
  std::map<JobId, LiveJob>& jobs() { return jobs_; }
  LiveJob* find(JobId id);
  LiveJob* find(const JobHandle& handle);

  /// The jobs that hold GPUs.
  [[nodiscard]] const std::set<JobId>& running() const { return running_; }
  [[nodiscard]] const std::set<JobId>& has_client() const { return attended_; }

  [[nodiscard]] bool has_queued() const { return jobs_.size() > running_.size(); }
  Lines& lines() { return lines_; }
  void set_in_line(LiveJob& job, bool in_line);
  /// The queued jobs that wait for something other than GPUs.
  [[nodiscard]] const std::set<JobId>& sidelined() const { return sidelined_; }
  /// Call now and then, so that a restart breaks no promise.
  void save_promise();
  void mark_running(LiveJob& job);

  /// The jobs that run inside this one.
  std::vector<JobId> children_of(JobId id);

  /// What a user's active jobs take of the daemon.
  struct Load {
    size_t queued = 0;
    size_t bytes = 0;
  };
  Load load_of(UserId uid) { return loads_[uid]; }
  static size_t bytes_of(const Job& job);

  /// An active or ended job.
  Result<Job> recall(JobId id);
  Result<std::optional<Job>> recall_by_key(UserId uid, const std::string& key);
  Result<std::vector<Job>> history(const store::HistoryFilter& filter);

  Result<JobId> new_id();
  Result<> load();
  LiveJob& add(Job&& job);

  /// Takes the job out. It lives on until the result is dropped.
  std::shared_ptr<const LiveJob> remove(JobId id);

  /// Takes back a job that was added and could not be stored.
  void forget(JobId id);

  /// The id of a context with this content. It is kept while any active job has that id.
  int64_t share_context(store::StoredContext context);
  Result<std::shared_ptr<const Context>> context_of(const Job& job);

  /// Stores the job before anyone is told what has happened to it. If that fails, the change is
  /// still kept, and tried again.
  Result<> save(const Job& job);

  /// For a change that a crash may lose. It goes with the next write.
  void save_later(const Job& job);
  void save_notice_later(int64_t id, std::optional<Notice> notice);
  void save_fact_later(std::string topic, std::string subject, std::optional<std::string> value);
  /// To add to. It goes with the next write.
  Tally& tally(const TallyKey& key);
  /// Called with each job that is about to be stored.
  std::function<void(const Job&)> on_save;
  Result<> flush();
  void flush_within(Duration delay);

  /// Flushes, and calls back from the loop when that would survive a power cut.
  void sync(std::function<void(const Result<>&)> callback);

  /// Calls back, from the loop, once the next write has been tried.
  void after_flush(Callback callback) { after_flush_.push_back(std::move(callback)); }
  /// Calls back at once if the last write worked, and otherwise when one has.
  void once_stored(const Callback& callback);
  [[nodiscard]] bool is_flush_awaited() const { return !after_flush_.empty(); }

  /// Why the last write failed, if it did.
  [[nodiscard]] const std::optional<Error>& last_error() const { return last_error_; }

  /// Call now and then: wipes deleted environments from the disk when that delays nobody.
  void purge_if_quiet();
  store::Store& store() { return *store_; }
  Result<> close();

 private:
  struct SharedContext {
    std::shared_ptr<const store::StoredContext> stored;
    std::shared_ptr<const Context> decoded;  ///< Once a job has started with it.
    size_t jobs = 0;
  };

  void keep_context(int64_t id, store::StoredContext context);
  void drop_unused_contexts();
  void flush_soon();

  Loop& loop_;
  std::unique_ptr<store::Store> store_;
  std::map<JobId, LiveJob> jobs_;
  uint64_t serial_ = 0;
  std::set<JobId> running_;
  std::set<JobId> attended_;
  std::set<JobId> sidelined_;
  Lines lines_;
  JobId saved_promise_ = 0;
  std::set<std::pair<JobId, JobId>> parents_and_children_;
  std::map<UserId, Load> loads_;

  std::map<int64_t, SharedContext> contexts_;
  std::map<std::string_view, int64_t> context_ids_;
  std::set<int64_t> maybe_unused_;
  int64_t last_context_ = 0;

  store::Batch unsaved_;
  std::vector<Callback> after_flush_;
  Timer flush_;
  Duration flush_due_{};
  std::optional<Error> last_error_;
  bool purge_is_due_ = false;
  bool wrote_lately_ = false;
};

}  // namespace gl::daemon
