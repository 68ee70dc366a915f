#include "daemon/enforce/outside_rule.h"

#include <csignal>

#include "daemon/runtime/log.h"
#include "os/files.h"

namespace gl::daemon {

bool OutsideRule::is_allowed(const Outsider& outsider) const {
  const Config& config = parts_.config;
  return os::is_named(outsider.process, config.allowed_programs) ||
         std::any_of(config.allowed_users.begin(), config.allowed_users.end(),
                     [&](const std::string& name) {
                       const auto id = config.user_ids.find(name);
                       return id != config.user_ids.end() && id->second == outsider.uid;
                     });
}

void OutsideRule::tell(const Outsider& outsider, const Gpu& gpu, OutsideAction action) {
  const std::string fact = formatted("GPU {} is in outside use: {}", gpu.names.index,
                                     parts_.processes.describe(outsider));
  const std::string threat =
      action == OutsideAction::kStop
          ? "; it will be stopped in " + format_duration(parts_.config.outside_grace)
          : "";
  const int pid = outsider.process.id.pid;
  if (const Job* job = parts_.table.find(outsider.job)) {
    parts_.escalation.warn(*job, Topic::kOutside,
                           formatted("its pid {} is on GPU {}, which it was not given{}; leave "
                                     "CUDA_VISIBLE_DEVICES as it is",
                                     pid, gpu.names.index, threat));
  } else if (action != OutsideAction::kShow) {
    parts_.notifier.warn(
        outsider.uid,
        formatted("{}{}; if nobody else has that GPU, 'gpu-lease adopt {}' gives it a lease", fact,
                  threat, pid));
  }
  if (action == OutsideAction::kShow) return log("{}", fact);
  parts_.notifier.alert(fact + threat);
}

void OutsideRule::pursue(const Offence& offence, const Outsider& outsider, const Gpu& gpu,
                         Case& record) {
  Escalation& escalation = parts_.escalation;
  const OutsideAction action =
      is_allowed(outsider) ? OutsideAction::kShow : parts_.config.outside_action;
  if (record.told != action) {
    record = {outsider.job, action, action == OutsideAction::kStop ? SIGTERM : 0};
    escalation.forgive(offence);
    tell(outsider, gpu, action);
  }
  // A signal is sent only after the grace period, on a later sighting of the same process.
  const int signal = record.next_signal;
  if (signal == 0 ||
      escalation.advance(offence, parts_.config.outside_grace) != Escalation::Stage::kStop)
    return;
  const bool sent = os::send_signal(outsider.process.id, signal);
  const std::string outcome = sent ? "" : ", which failed: " + os::error_text();
  log("sending {} to {} on GPU {}{}", signal == SIGKILL ? "SIGKILL" : "SIGTERM",
      parts_.processes.describe(outsider), gpu.names.index, outcome);
  record.next_signal = sent && signal == SIGTERM ? SIGKILL : 0;
  if (record.next_signal == 0) return;
  escalation.forgive(offence);
  escalation.advance(offence, parts_.config.grace);
  parts_.notifier.warn(outsider.uid,
                       formatted("{} is being stopped, as it has no lease on GPU {}",
                                 parts_.processes.describe(outsider), gpu.names.index));
}

void OutsideRule::check() {
  decltype(cases_) open;
  for (const Gpu& gpu : parts_.gpus.gpus()) {
    for (const Outsider& outsider : parts_.processes.outsiders_on(gpu)) {
      const ProcessId& process = outsider.process.id;
      const Offence offence{Topic::kOutside, 0, process.pid, process.start_ticks};
      // The first sighting only starts the look-up of the user's name.
      users_.name(outsider.uid);
      if (!cases_.contains(offence)) {
        open[offence];
      } else if (!open.contains(offence)) {
        pursue(offence, outsider, gpu, open[offence] = cases_[offence]);
      }
    }
  }
  for (const auto& [offence, record] : cases_) {
    if (open.contains(offence)) continue;
    parts_.escalation.forgive(offence);
    const auto is_same_job = [job = record.job](const auto& other) {
      return other.second.job == job;
    };
    if (std::none_of(open.begin(), open.end(), is_same_job))
      parts_.escalation.forgive({Topic::kOutside, record.job});
  }
  cases_ = std::move(open);
}

}  // namespace gl::daemon
