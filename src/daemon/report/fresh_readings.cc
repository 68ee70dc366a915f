#include "daemon/report/fresh_readings.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// A driver that has been silent for this long is stalled, unless it often is.
constexpr Duration kStall = 750ms;

}  // namespace

void FreshReadings::when_gpus_known(WhenKnown callback) {
  if (!parts_.monitor.gpus().empty()) return callback({});
  if (const auto& error = parts_.monitor.last_error())
    return callback(
        fail(Code::kDriver, "the daemon has not seen its GPUs yet: {}", error->message));
  awaiting_gpus_.push_back(std::move(callback));
}

void FreshReadings::when_settled(Connection& client, Callback callback) {
  const UserId uid = client.peer().uid;
  const auto unless_gone = [asker = client.defer(), callback = std::move(callback)] {
    if (asker->is_open()) callback();
  };
  parts_.backlog.when_done(uid,
                           [this, uid, unless_gone] { parts_.throttle.pass(uid, unless_gone); });
}

void FreshReadings::when_fresh(Connection& client, WhenFresh callback, Duration patience) {
  // The backlog is awaited once more, as the reading may have ended a job that others depend on.
  const auto after_reading = [this, asker = client.defer(), callback = std::move(callback)](
                                 const protocol::Freshness& freshness) {
    when_settled(*asker, [callback, freshness] { callback(freshness); });
  };
  parts_.backlog.when_done(
      client.peer().uid, [this, after_reading, patience] { ask_driver(after_reading, patience); });
}

void FreshReadings::ask_driver(const WhenFresh& callback, Duration patience) {
  parts_.releases.hurry();
  const auto request =
      requests_.emplace(requests_.end(), parts_.clock, parts_.monitor.sample_all(), callback);
  const Duration latest = parts_.clock.now().steady + patience + kStall;
  request->deadline.after(patience, [this, request, latest] { on_patience_over(request, latest); });
  answer_those_ready();
}

void FreshReadings::on_reading() {
  for (WhenKnown& callback : std::exchange(awaiting_gpus_, {}))
    when_gpus_known(std::move(callback));
  if (requests_.empty()) return;
  // This begins to look up every user that an answer would name.
  for (const Gpu& gpu : parts_.monitor.gpus()) {
    for (const GpuProcess& process : gpu.processes) {
      if (const auto uid = parts_.processes.sighting(process.pid).uid) parts_.users.name(*uid);
    }
  }
  answer_those_ready();
}

void FreshReadings::answer_those_ready() {
  while (!parts_.users.busy() && !requests_.empty() &&
         parts_.monitor.has_sampled(requests_.front().reading))
    answer(requests_.begin());
}

// In the middle of a long call, a little longer tells a slow driver from a stalled one.
void FreshReadings::on_patience_over(Requests::iterator request, Duration latest) {
  const Duration silence = parts_.monitor.silence();
  if (silence < 100ms || silence > kStall || parts_.clock.now().steady >= latest)
    return answer(request);
  request->deadline.after(50ms, [this, request, latest] { on_patience_over(request, latest); });
}

void FreshReadings::answer(Requests::iterator request) {
  const Monitor& monitor = parts_.monitor;
  protocol::Freshness freshness;
  if (const auto& error = monitor.last_error()) {
    freshness = {true, error->message};
  } else if (!monitor.has_sampled(request->reading)) {
    freshness.slow = true;
    freshness.stale = monitor.gpus().empty() ||
                      monitor.silence() > std::max(kStall, 2 * monitor.slowest_answer());
    if (freshness.stale)
      freshness.reason =
          "the driver is slow, and has not answered for " + format_duration(monitor.silence());
  }
  const WhenFresh callback = std::move(request->callback);
  requests_.erase(request);
  callback(freshness);
}

}  // namespace gl::daemon
