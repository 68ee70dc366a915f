#include "daemon/host/probe_process.h"

#include <sys/wait.h>

#include <csignal>

#include "os/process.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "protocol/probe.h"

namespace gl::daemon {
namespace {

/// A probe that is stuck in the driver survives SIGKILL, and more of them would only pile up.
constexpr size_t kMostDyingProbes = 2;

}  // namespace

Result<> ProbeProcess::start() {
  if (dying_.size() >= kMostDyingProbes) {
    return fail(Code::kDriver, "the driver has not answered, and {} probes are stuck in it",
                dying_.size());
  }
  const auto program = os::find_companion("gpu-lease-probe");
  if (!program) return pass_on(program);
  auto pair = os::socket_pair();
  if (!pair) return pass_on(pair);
  const auto pid =
      os::spawn({*program}, protocol::probe_environment(os::own_environment(), simulate_),
                {pair->theirs.get(), -1, STDERR_FILENO});
  if (!pid) return pass_on(pid);
  pid_ = *pid;
  pidfd_ = os::open_pidfd(pid_);
  has_answered_ = false;
  socket_ = FdWatch(loop_, std::move(pair->ours));
  socket_.once(FdWatch::kReadable, [this] { read(); });
  return {};
}

Result<> ProbeProcess::send(std::string_view request) {
  if (auto started = socket_ ? Result<>() : start(); !started) return started;
  os::send_some(socket_.fd(), request);
  return {};
}

void ProbeProcess::read() {
  const ssize_t got = os::receive_some(socket_.fd(), input_);
  if (got == 0 || (got < 0 && errno != EAGAIN)) {
    dismiss();
    return on_end_(has_answered_);
  }
  socket_.once(FdWatch::kReadable, [this] { read(); });
  while (const auto line = os::take_line(input_)) {
    has_answered_ = has_answered_ || *line != protocol::kStillWorking;
    on_line_(*line);
  }
}

void ProbeProcess::dismiss() {
  socket_.reset();
  input_.clear();
  was_replaced_ = true;
  if (!pidfd_) return;
  os::send_signal(pidfd_, SIGKILL);
  const auto dying = dying_.emplace(dying_.end(), loop_, std::move(pidfd_));
  dying->once(FdWatch::kReadable, [this, dying, pid = pid_] {
    ::waitpid(pid, nullptr, WNOHANG);
    dying_.erase(dying);
  });
}

}  // namespace gl::daemon
