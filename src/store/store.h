#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/job.h"
#include "store/sqlite.h"
#include "store/syncer.h"

namespace gl::store {

/// The jobs, on disk. Whatever a call has stored survives a crash of the daemon.
class Store {
 public:
  /// If `boot_id` is not that of the last opening, the jobs that were active are marked lost.
  static Result<std::unique_ptr<Store>> open(const std::string& path, const std::string& boot_id,
                                             Duration now);

  /// Never gives an id that was stored before, not even if a power cut lost that job.
  Result<JobId> new_id();

  /// All or none.
  Result<> save(std::span<const Job* const> jobs);

  Result<std::optional<Job>> find(JobId id);

  /// The queued and the running, oldest first.
  Result<std::vector<Job>> active_jobs();

  /// Gives back the unused ids and syncs, at a clean stop.
  Result<> close();

 private:
  explicit Store(Database database) : database_(std::move(database)) {}

  Result<> prepare(const std::string& path);
  Result<> take_up(const std::string& boot_id, Duration now);
  Result<> record_id_ceiling(JobId ceiling);
  void checkpoint_if_due();

  Database database_;
  Statement begin_;
  Statement commit_;
  Statement save_;
  Statement find_;
  int log_pages_ = 0;
  int checkpoint_asked_at_ = 0;

  // Ids below the synced ceiling may be given out: a reboot starts again from there.
  JobId next_id_ = 1;
  JobId recorded_ceiling_ = 0;
  std::atomic<JobId> synced_ceiling_ = 0;

  std::unique_ptr<Syncer> syncer_;
};

}  // namespace gl::store
