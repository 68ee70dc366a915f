#pragma once

#include "daemon/host/file_access.h"
#include "daemon/host/gpus.h"
#include "daemon/jobs/journal.h"
#include "daemon/runtime/config.h"
#include "daemon/runtime/loop.h"

namespace gl::daemon {

/// Keeps each GPU's files for root and the GPU's holders alone, and puts them back as they were
/// when that is no longer wanted. With the lock off, it does so for external jobs' GPUs alone.
class DeviceLock {
 public:
  DeviceLock(Loop& loop, const Config& config, const JobTable& table, Journal& journal,
             const Gpus& gpus)
      : loop_(loop),
        config_(config),
        table_(table),
        journal_(journal),
        gpus_(gpus),
        recheck_(loop) {}

  Result<> load(store::Store& store);
  void on_change(const JobChange& change);
  [[nodiscard]] bool is_on() const;
  /// Makes the files agree with the mode and the leases. It may be called at any time.
  Result<> update();
  [[nodiscard]] const std::optional<Error>& last_error() const { return last_error_; }
  /// How often another program has changed a locked file's access since the daemon started.
  [[nodiscard]] int times_undone() const { return times_undone_; }

  /// Undoes the lock while no daemon runs. Returns how many files were locked.
  static Result<size_t> restore_all(store::Store& store);

 private:
  struct Holders {
    std::set<UserId> users;
    std::set<uint32_t> groups;
  };

  [[nodiscard]] std::map<std::string, Holders> holders_by_file() const;
  Result<> enforce(const std::string& path, const FileAccess& wanted);
  void watch_folder(const std::string& path);
  void await_changes();

  Loop& loop_;
  const Config& config_;
  const JobTable& table_;
  Journal& journal_;
  const Gpus& gpus_;
  std::map<std::string, FileAccess> originals_;
  std::map<std::string, FileAccess> applied_;
  FdWatch changes_;
  std::set<std::string> watched_;
  Timer recheck_;
  std::optional<Error> last_error_;
  int times_undone_ = 0;
};

}  // namespace gl::daemon
