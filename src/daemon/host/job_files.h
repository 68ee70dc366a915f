#pragma once

#include <string>

#include "model/job.h"
#include "os/fd.h"

namespace gl::daemon {

/// Background jobs' logs and terminal sockets. They lie in folders that only the daemon can write,
/// so their names are safe to use as root.
class JobFiles {
 public:
  explicit JobFiles(const std::string& state_dir)
      : logs_(state_dir + "/logs"), terminals_(state_dir + "/terminals") {}

  [[nodiscard]] Result<> prepare() const;

  [[nodiscard]] const std::string& logs_folder() const { return logs_; }
  [[nodiscard]] std::string log_path(JobId id, std::string_view stream) const;
  [[nodiscard]] std::string terminal_path(JobId id) const;

  /// Creates it if need be, for the job's owner alone.
  [[nodiscard]] Result<os::Fd> open_log(const Job& job, std::string_view stream) const;

  [[nodiscard]] Result<os::Fd> listen_for_terminal(const Job& job) const;
  void remove_terminal(JobId id) const;

  /// Makes `link` lead to the logs. Only the machine's usual link is taken from whoever had its
  /// name.
  [[nodiscard]] Result<> link_logs(const std::string& link) const;

 private:
  std::string logs_;
  std::string terminals_;
};

}  // namespace gl::daemon
