#include "daemon/meter.h"

#include "os/clock.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMeterTopic = "meter";  // "until": "MS"
constexpr int64_t kHourSeconds = 3600;
constexpr int64_t kDaySeconds = 24 * kHourSeconds;

int64_t seconds_of(Duration moment) {
  return std::chrono::floor<std::chrono::seconds>(moment).count();
}

}  // namespace

Result<> Meter::load() {
  const auto stored = ledger_.store().facts(kMeterTopic);
  if (!stored) return pass_on(stored);
  if (!stored->empty())
    counted_until_ = Duration(to_integer<int64_t>(stored->begin()->second).value_or(0));
  return {};
}

Tally& Meter::tally_for(const Job& job, size_t card, Duration moment) {
  // A name for every job would make a row for every job.
  constexpr size_t kMostAgents = 64;
  auto& known = agents_[job.uid];
  if (known.size() < kMostAgents) known.insert(job.spec->agent);
  const int64_t second = seconds_of(moment);
  return unsaved_[{second - second % kTallySeconds, job.uid,
                   known.contains(job.spec->agent) ? job.spec->agent : "(others)",
                   job.gpus[card].uuid, card == 0}];
}

void Meter::accrue(const LiveJob& job, Duration until) {
  // How long one ran that a reboot has ended is not known.
  if (job.parent != 0 || !job.started_at ||
      (job.outcome == JobState::kLost && job.supervisor.pid == 0))
    return;
  const Duration from = std::max(*job.started_at, counted_until_);
  for (size_t card = 0; card < job.gpus.size() && from < until; ++card) {
    const Gpu* gpu = monitor_.find(job.gpus[card].uuid);
    const Weight weight =
        weight_of(1, job.spec->gpus.booking(), gpu != nullptr ? gpu->memory_total.value_or(0) : 0);
    const int busy =
        gpu == nullptr ? 0 : gpu->utilization.value_or(gpu->processes.empty() ? 0 : 100);
    // After a time with no daemon or no readings, this spans many periods.
    const Duration period = std::chrono::seconds(kTallySeconds);
    for (Duration begin = from, end{}; begin < until; begin = end) {
      end = std::min(until, begin - begin % period + period);
      const int64_t held = (end - begin).count() * weight / kWholeGpu;
      Tally& tally = tally_for(job, card, begin);
      tally.held_ms += held;
      tally.busy_ms += held * busy / 100;
    }
  }
}

void Meter::sample() {
  const Duration now = os::wall_time();
  for (const JobId id : ledger_.running()) accrue(ledger_.jobs().at(id), now);
  counted_until_ = now;
}

void Meter::on_end(const LiveJob& job) {
  if (job.parent != 0 || !job.started_at || !job.ended_at || job.put_back) return;
  accrue(job, *job.ended_at);
  for (size_t card = 0; card < job.gpus.size(); ++card) {
    Tally& tally = tally_for(job, card, *job.ended_at);
    ++tally.jobs;
    if (job.state != JobState::kSucceeded && job.state != JobState::kCancelled) ++tally.failures;
    if (job.attempt == 1)
      tally.wait_ms +=
          (*job.started_at -
           std::min(*job.started_at,
                    std::max(job.submitted_at, job.spec->conditions.begin_at.value_or(Duration()))))
              .count();
  }
}

void Meter::save() {
  saved_at_ = os::monotonic_time();
  if (unsaved_.empty()) return;
  for (const auto& [key, more] : std::exchange(unsaved_, {})) {
    Tally& sum = ledger_.tally(key);
    sum = {sum.held_ms + more.held_ms, sum.busy_ms + more.busy_ms, sum.jobs + more.jobs,
           sum.failures + more.failures, sum.wait_ms + more.wait_ms};
  }
  ledger_.save_fact_later(kMeterTopic, "until", std::to_string(counted_until_.count()));
}

void Meter::save_if_due() {
  if (os::monotonic_time() - saved_at_ >= 10s) save();
  if (os::wall_time() - thinned_at_ >= 1h) thin();
}

void Meter::thin() {
  const int64_t now = seconds_of(os::wall_time());
  const int64_t last = seconds_of(std::exchange(thinned_at_, os::wall_time()));
  if (now / kDaySeconds != last / kDaySeconds) agents_.clear();
  for (const auto& [age, period] :
       {std::pair{2 * kDaySeconds, kHourSeconds}, {8 * kDaySeconds, kDaySeconds}})
    (void)ledger_.store().thin(last - age - period, now - age, period);
}

}  // namespace gl::daemon
