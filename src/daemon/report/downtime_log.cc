#include "daemon/report/downtime_log.h"

namespace gl::daemon {

Result<> DowntimeLog::load(store::Store& store) {
  auto stored = load_facts<Downtime>(store);
  if (!stored) return pass_on(stored);
  periods_ = std::move(*stored);
  return {};
}

std::map<std::string, Outage> DowntimeLog::present_outages() const {
  std::map<std::string, Outage> present;
  for (const Gpu& gpu : gpus_.gpus()) {
    if (const auto outage = outages_.in_effect(gpu)) present[gpu.names.uuid] = *outage;
  }
  return present;
}

void DowntimeLog::update() {
  constexpr size_t kMostPeriods = 2000;  // A GPU that keeps failing and coming back makes many.
  if (gpus_.gpus().empty()) return;      // Until the driver answers, nothing is known to be back.
  const Duration now = clock_.now().wall;
  std::map<std::string, Outage> begun = present_outages();
  for (auto next = periods_.begin(); next != periods_.end();) {
    auto& [subject, period] = *next;
    if (period.to &&
        (now - *period.to > protocol::kTimelineReach || periods_.size() > kMostPeriods)) {
      journal_.erase_fact<Downtime>(subject);
      next = periods_.erase(next);
      continue;
    }
    ++next;
    if (period.to) continue;
    const auto same = begun.find(period.gpu);
    if (same != begun.end() && same->second.state == period.outage.state) {
      begun.erase(same);
    } else {
      period.to = now;
      journal_.put_fact(subject, period);
    }
  }
  for (const auto& [uuid, outage] : begun) {
    const std::string subject = formatted("{:015} {}", now.count(), uuid);
    journal_.put_fact(subject, periods_[subject] = Downtime{uuid, outage, now});
  }
}

void DowntimeLog::add_to(protocol::Lanes& lanes, Duration since) const {
  using protocol::SpanKind;
  for (const auto& [subject, period] : periods_) {
    if (period.to.value_or(kNever) < since) continue;
    const bool has_failed = period.outage.state == GpuState::kFailed;
    lanes[period.gpu].push_back({.kind = has_failed ? SpanKind::kFailed : SpanKind::kDrained,
                                 .from = period.from,
                                 .to = period.to,
                                 .reason = period.outage.reason});
  }
}

}  // namespace gl::daemon
