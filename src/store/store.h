#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "model/job.h"
#include "model/notice.h"
#include "model/tally.h"
#include "model/use_series.h"

namespace gl::store {

/// An encoded Context, which many jobs may share.
struct StoredContext {
  UserId uid = 0;
  std::string content;
};

using Tallies = std::map<TallyKey, Tally>;

/// Changes that are stored together. An empty value deletes.
struct Batch {
  std::map<JobId, Job> jobs;
  std::vector<std::pair<JobId, PastAttempt>> attempts;
  std::map<int64_t, std::shared_ptr<const StoredContext>> contexts;
  std::map<int64_t, std::optional<Notice>> notices;
  /// By topic and subject; see model/facts.h.
  std::map<std::pair<std::string, std::string>, std::optional<std::string>> facts;
  Tallies tallies;  ///< To be added.
  std::map<JobId, UseSeries> use_series;

  [[nodiscard]] size_t size() const {
    return jobs.size() + attempts.size() + contexts.size() + notices.size() + facts.size() +
           tallies.size() + use_series.size();
  }
};

/// Where jobs are kept. What `save` has stored survives a crash of the daemon, and what has been
/// synced survives a power cut. No call waits for the disk to sync.
class Store {
 public:
  /// May be called on another thread.
  using Done = std::function<void(const Result<>&)>;

  virtual ~Store() = default;

  /// All or none.
  virtual Result<> save(const Batch& batch) = 0;
  virtual void sync(Done done) = 0;

  /// The first of `count` ids in a row, or nothing if they must first be reserved. No id that was
  /// stored is given again, not even if a power cut lost its job.
  virtual std::optional<JobId> take_ids(size_t count) = 0;
  [[nodiscard]] virtual bool has_ids(size_t count) const = 0;
  virtual void reserve_ids(size_t count, Done done) = 0;

  virtual Result<std::optional<Job>> find(JobId id) = 0;
  /// Much cheaper than `find`.
  virtual Result<std::optional<JobState>> state_of(JobId id) = 0;
  virtual Result<std::optional<Job>> find_by_key(UserId uid, const std::string& key) = 0;
  virtual Result<std::vector<PastAttempt>> attempts_of(JobId id) = 0;

  /// The queued and the running, oldest first. `take` must not use the store.
  virtual Result<> each_active_job(const std::function<void(Job&&)>& take) = 0;
  /// Those from `first` to `last` that have a row.
  virtual Result<std::set<JobId>> stored_ids(JobId first, JobId last) = 0;
  virtual Result<std::map<int64_t, StoredContext>> contexts() = 0;
  /// By subject.
  virtual Result<std::map<std::string, std::string>> facts(std::string_view topic) = 0;
};

}  // namespace gl::store
