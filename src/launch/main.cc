// The launcher: a small process that forks a supervisor for each background job, so that the daemon
// never forks. Nothing that a user wrote passes through it. A supervisor becomes its job's owner
// first, and only then asks the daemon what to run.

#include <sys/prctl.h>

#include "launch/background_job.h"
#include "launch/job_environment.h"
#include "os/files.h"
#include "os/host_use.h"
#include "os/identity.h"
#include "os/kernel_abi.h"
#include "os/socket.h"
#include "protocol/codec.h"

namespace gl::launch {
namespace {

void give_up(const os::Fd& daemon, const Error& error) {
  os::send_all(daemon.get(), protocol::encode_request(protocol::WithdrawRequest{error.message}));
}

/// Being born in the cgroup spares the slow move, where the kernel can (Linux 5.7).
long fork_into(const os::Fd& cgroup, bool& needs_move) {
  os::kernel::CloneArguments arguments{.flags = os::kernel::kCloneIntoCgroup,
                                       .exit_signal = SIGCHLD,
                                       .cgroup = static_cast<uint64_t>(cgroup.get())};
  const long pid = cgroup ? ::syscall(os::kernel::kClone3, &arguments, sizeof arguments) : -1;
  needs_move = cgroup && pid < 0;
  return pid >= 0 ? pid : ::fork();
}

Result<> supervise(const protocol::SpawnOrder& order, os::Fd& daemon, JobFiles files) {
  JobStreams::disconnect();
  (void)::signal(SIGCHLD, SIG_DFL);
  auto signals = SignalInbox::open();
  if (!signals) return pass_on(signals);
  if (auto changed = os::become(order.identity); !changed) return changed;
  BackgroundJob job(order, std::move(daemon), std::move(files), std::move(*signals));
  job.supervise();
  ::_exit(0);  // Taking it apart would only touch pages that are about to go.
}

/// Blocks for as long as the start of a job with these paths would.
[[noreturn]] void try_paths(const Identity& owner, const os::Fd& daemon) {
  ::prctl(PR_SET_NAME, "gpu-path-trial");
  JobStreams::disconnect();
  const Strings paths =
      os::become(owner) ? split(os::read_all(daemon.get()).value_or(""), {"\0", 1}) : Strings();
  if (!paths.empty() && ::chdir(paths[0].c_str()) == 0 && paths.size() > 1) {
    (void)os::exists(paths[1]);
    // There is no such folder, but a frozen file system holds up even the attempt to remove it.
    ::rmdir(formatted("{}/.gpu-lease-{}", os::folder_of(paths[1]), ::getpid()).c_str());
  }
  ::_exit(0);
}

void spawn(const protocol::SpawnOrder& order, std::vector<os::Fd> given) {
  size_t taken = 0;
  const auto next = [&] { return taken < given.size() ? std::move(given[taken++]) : os::Fd(); };
  os::Fd daemon = next();
  JobFiles files;
  files.stdout_log = next();
  files.stderr_log = next();
  os::Fd cgroup = order.has_cgroup ? next() : os::Fd();
  files.terminal_listener = next();
  bool needs_move = false;
  const long pid = fork_into(cgroup, needs_move);
  if (pid < 0) give_up(daemon, os::cannot("start", "its supervisor").value());
  if (pid != 0) return;
  if (order.only_try_paths) try_paths(order.identity, daemon);
  Result<> ran;
  if (needs_move &&
      !os::write_file(formatted("/proc/self/fd/{}/cgroup.procs", cgroup.get()), "0")) {
    ran = os::cannot("enter", "its cgroup");
  }
  cgroup.reset();
  if (ran) ran = supervise(order, daemon, std::move(files));
  if (!ran) give_up(daemon, ran.error());
  ::_exit(0);
}

}  // namespace
}  // namespace gl::launch

int main() {
  (void)::signal(SIGCHLD, SIG_IGN);
  (void)gl::launch::bash_env_file();
  // Jobs must not inherit the daemon's protection.
  if (gl::os::oom_score_adj_of(::getpid()) < 0) gl::os::set_oom_score_adj(::getpid(), 0);
  const gl::os::Fd orders(STDIN_FILENO);
  for (;;) {
    std::vector<gl::os::Fd> descriptors;
    const auto packet = gl::os::receive_packet(orders, descriptors);
    if (!packet) return 0;
    const auto order = gl::protocol::decode_record<gl::protocol::SpawnOrder>(*packet);
    if (order) gl::launch::spawn(*order, std::move(descriptors));
  }
}
