#include "daemon/monitor.h"

#include <sys/wait.h>

#include <csignal>

#include "daemon/log.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "protocol/probe.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// A probe that is stuck in the driver survives SIGKILL, and more of them would only pile up.
constexpr size_t kMostDyingProbes = 2;

Strings probe_environment(const std::optional<std::string>& simulate) {
  const std::string assignment = formatted("{}=", protocol::kSimulateVariable);
  Strings variables = os::own_environment();
  std::erase_if(variables, [&](const std::string& one) { return one.starts_with(assignment); });
  if (simulate) variables.push_back(assignment + *simulate);
  return variables;
}

}  // namespace

Monitor::Monitor(Loop& loop, const Config& config, std::optional<std::string> simulate,
                 Callback on_change)
    : loop_(loop),
      config_(config),
      simulate_(std::move(simulate)),
      on_change_(std::move(on_change)),
      deadline_(loop),
      retry_(loop),
      read_at_(os::monotonic_time()) {}

const Gpu* Monitor::find(const std::string& uuid) const {
  for (const Gpu& gpu : gpus_) {
    if (gpu.names.uuid == uuid) return &gpu;
  }
  return nullptr;
}

Duration Monitor::age() const { return os::monotonic_time() - read_at_; }

Ticket Monitor::refresh(bool with_utilization) {
  wanted_ = next_ticket();
  want_utilization_ = want_utilization_ || with_utilization;
  const Ticket ticket = wanted_;
  if (asked_ == answered_ && !retry_.is_set() && !resting_) ask();
  return ticket;
}

void Monitor::set_resting(bool resting) {
  if (std::exchange(resting_, resting) == resting) return;
  log("{}", resting ? "every GPU is drained and empty; letting go of the driver"
                    : "taking up the driver again");
  if (!resting) return ask();
  deadline_.cancel();
  retry_.cancel();
  dismiss_probe();
  overdue_ = false;
  trouble_ = gpus_.empty() ? std::optional(Error{Code::kDriver, "an admin has drained the machine"})
                           : std::nullopt;
  for (Gpu& gpu : gpus_) {
    if (!gpu.lost) gpu.fault = "it has not been read since it was drained";
    gpu.utilization.reset();
    gpu.memory_used.reset();
  }
}

Result<> Monitor::start_probe() {
  if (dying_.size() >= kMostDyingProbes) {
    return fail(Code::kDriver, "the driver has not answered, and {} probes are stuck in it",
                dying_.size());
  }
  const auto program = os::find_companion("gpu-lease-probe");
  if (!program) return pass_on(program);
  auto pair = os::socket_pair();
  if (!pair) return pass_on(pair);
  const auto pid =
      os::spawn({*program}, probe_environment(simulate_), {pair->theirs.get(), -1, STDERR_FILENO});
  if (!pid) return pass_on(pid);
  pid_ = *pid;
  pidfd_ = os::open_pidfd(pid_);
  probe_has_answered_ = false;
  input_.clear();
  socket_ = Watch(loop_, std::move(pair->ours));
  socket_.once(Watch::kReadable, [this] { read(); });
  return {};
}

void Monitor::ask() {
  asked_ = std::max(wanted_, answered_ + 1);
  if (!socket_) {
    if (const auto started = start_probe(); !started) {
      // Not from here: whoever asked for the reading may be in the middle of something.
      return deadline_.after(0s, [this, error = started.error()] { on_failure(error); });
    }
  }
  const char kind =
      std::exchange(want_utilization_, false) ? protocol::kFullReading : protocol::kQuickReading;
  os::send_some(socket_.fd(), {&kind, 1});
  deadline_.after(config_.driver_timeout, [this] { on_overdue(); });
}

void Monitor::read() {
  const ssize_t got = os::receive_some(socket_.fd(), input_);
  if (got == 0 || (got < 0 && errno != EAGAIN)) {
    if (!probe_has_answered_) return on_failure({Code::kDriver, "the probe crashed as it started"});
    log("the probe has ended, as it does when the driver is upgraded; starting another");
    dismiss_probe();
    return ask();
  }
  socket_.once(Watch::kReadable, [this] { read(); });
  if (const auto line = os::take_line(input_)) on_reading(*line);
}

void Monitor::on_reading(const std::string& line) {
  if (!line.empty()) {
    auto reading = protocol::decode_reply<Reading>(line);
    if (!reading) return on_failure(reading.error());
    gpus_ = std::move(reading->gpus);
    xids_.insert(xids_.end(), reading->xids.begin(), reading->xids.end());
    if (gpus_.size() > kMostGpus) gpus_.resize(kMostGpus);
  }
  deadline_.cancel();
  probe_has_answered_ = true;
  answered_ = asked_;
  // A late answer may tell of the time before the hang, so only the next one is believed.
  if (std::exchange(overdue_, false)) return ask();
  if (std::exchange(trouble_, std::nullopt)) log("the driver answers again");
  read_at_ = os::monotonic_time();
  if (wanted_ > answered_) ask();
  on_change_();
}

void Monitor::on_overdue() {
  deadline_.after(config_.probe_restart, [this] {
    log("the probe is hung; replacing it");
    dismiss_probe();
    ask();
  });
  overdue_ = true;
  set_trouble({Code::kDriver, "the driver is not answering"});
}

void Monitor::on_failure(const Error& error) {
  deadline_.cancel();
  dismiss_probe();
  retry_.after(simulated() ? 200ms : 5s, [this] { ask(); });
  set_trouble(error);
}

void Monitor::dismiss_probe() {
  socket_.reset();
  has_dismissed_ = true;
  if (!pidfd_) return;
  os::send_signal(pidfd_, SIGKILL);
  const auto dying = dying_.emplace(dying_.end(), loop_, std::move(pidfd_));
  dying->once(Watch::kReadable, [this, dying, pid = pid_] {
    ::waitpid(pid, nullptr, WNOHANG);
    dying_.erase(dying);
  });
}

void Monitor::set_trouble(const Error& error) {
  if (!trouble_ || trouble_->message != error.message) log("no GPU readings: {}", error.message);
  trouble_ = error;
  on_change_();
}

}  // namespace gl::daemon
