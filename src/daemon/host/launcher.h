#pragma once

#include <string>

#include "daemon/host/job_files.h"
#include "daemon/net/server.h"
#include "daemon/runtime/helper_process.h"
#include "model/context.h"

namespace gl::daemon {

/// Has the launcher process start supervisors for background jobs.
class Launcher {
 public:
  Launcher(Loop& loop, const JobFiles& files, std::string socket)
      : loop_(loop), files_(files), socket_(std::move(socket)) {}

  /// Where supervisors' connections go. It must be set before any launch.
  void use(Server& server) { server_ = &server; }

  /// Returns the connection on which the job's supervisor will say `begin`. It fails with kBusy
  /// where the cause is the launcher's, and not the job's.
  Result<std::shared_ptr<Connection>> launch(const Job& job, const std::string& cgroup,
                                             const Identity& identity);

  /// Has a process of the job's owner look at the job's directory and output, and change nothing.
  /// The socket closes when their file systems have answered.
  Result<os::Fd> try_paths(const Job& job, const Identity& identity);

  /// Kills the launcher, with the orders that it has not taken. The next launch starts another.
  void dismiss();

 private:
  Result<> send_order(const std::string& order, const std::vector<int>& descriptors);

  Loop& loop_;
  const JobFiles& files_;
  std::string socket_;
  Server* server_ = nullptr;
  Helper process_;
};

}  // namespace gl::daemon
