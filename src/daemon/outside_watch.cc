#include "daemon/outside_watch.h"

#include <csignal>

#include "daemon/log.h"
#include "os/clock.h"
#include "os/files.h"

namespace gl::daemon {

bool OutsideWatch::is_allowed(const Outsider& outsider) const {
  const Config& config = parts_.config;
  return os::is_named(outsider.process, config.allowed_programs) ||
         std::any_of(config.allowed_users.begin(), config.allowed_users.end(),
                     [&](const std::string& name) {
                       const auto id = config.user_ids.find(name);
                       return id != config.user_ids.end() && id->second == outsider.uid;
                     });
}

void OutsideWatch::tell(const Outsider& outsider, const Gpu& gpu, OutsideAction action) {
  const std::string fact =
      formatted("GPU {} is in outside use: {}", gpu.names.index, outsiders_.describe(outsider));
  const std::string threat =
      action == OutsideAction::kStop
          ? "; it will be stopped in " + format_duration(parts_.config.outside_grace)
          : "";
  const int pid = outsider.process.id.pid;
  if (LiveJob* job = parts_.ledger.find(outsider.job)) {
    parts_.notifier.warn(*job, formatted("its pid {} is on GPU {}, which it was not given{}; leave "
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

void OutsideWatch::pursue(const Outsider& outsider, const Gpu& gpu, Case& record) {
  const Duration now = os::monotonic_time();
  const OutsideAction action =
      is_allowed(outsider) ? OutsideAction::kShow : parts_.config.outside_action;
  if (record.told != action) {
    record = {action, action == OutsideAction::kStop
                          ? std::optional(now + parts_.config.outside_grace)
                          : std::nullopt};
    return tell(outsider, gpu, action);
  }
  // Only here, on a later sighting of the very same process, is anything sent.
  const auto due = record.kill_due ? record.kill_due : record.term_due;
  if (!due || now < *due) return;
  const int signal = record.kill_due ? SIGKILL : SIGTERM;
  const bool sent = os::send_signal(outsider.process.id, signal);
  const std::string outcome = sent ? "" : ", which failed: " + os::error_text();
  log("sending {} to {} on GPU {}{}", signal == SIGKILL ? "SIGKILL" : "SIGTERM",
      outsiders_.describe(outsider), gpu.names.index, outcome);
  record.term_due.reset();
  record.kill_due =
      sent && signal == SIGTERM ? std::optional(now + parts_.config.grace) : std::nullopt;
  if (sent && signal == SIGTERM)
    parts_.notifier.warn(outsider.uid,
                         formatted("{} is being stopped, as it has no lease on GPU {}",
                                   outsiders_.describe(outsider), gpu.names.index));
}

void OutsideWatch::check() {
  outsiders_.forget_the_gone();
  decltype(cases_) open;
  for (const Gpu& gpu : parts_.monitor.gpus()) {
    for (const Outsider& outsider : outsiders_.on(gpu)) {
      const std::pair key(outsider.process.id.pid, outsider.process.id.start_ticks);
      // The first sighting only starts the look-up of the user's name.
      parts_.users.name(outsider.uid);
      if (!cases_.contains(key)) {
        open[key];
      } else if (!open.contains(key)) {
        pursue(outsider, gpu, open[key] = cases_[key]);
      }
    }
  }
  cases_ = std::move(open);
}

}  // namespace gl::daemon
