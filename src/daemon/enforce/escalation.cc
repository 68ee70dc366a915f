#include "daemon/enforce/escalation.h"

#include "daemon/runtime/log.h"

namespace gl::daemon {

void Escalation::on_change(const JobChange& change) {
  if (change.kind != JobChange::kAttemptEnded) return;
  deadlines_.erase(deadlines_.lower_bound({.job = change.job.id}),
                   deadlines_.lower_bound({.job = change.job.id + 1}));
}

Escalation::Stage Escalation::advance(const Offence& offence, Duration grace) {
  const Duration now = clock_.now().steady;
  const auto [deadline, is_new] = deadlines_.try_emplace(offence, now + grace);
  if (is_new) return Stage::kWarn;
  return now < deadline->second ? Stage::kWait : Stage::kStop;
}

void Escalation::forgive(const Offence& offence) {
  deadlines_.erase(offence);
  warnings_.withdraw(offence.job, offence.topic);
}

void Escalation::warn(const Job& job, Topic topic, const std::string& text) {
  note(job, topic, text);
  log("job {} is warned: {}", job.id, text);
  engine_.warn_client(job.id, text);
  notifier_.warn(job, text);
}

}  // namespace gl::daemon
