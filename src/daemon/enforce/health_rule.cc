#include "daemon/enforce/health_rule.h"

#include "daemon/runtime/log.h"

namespace gl::daemon {

namespace {

bool is_among(const auto& numbers, int number) {
  return std::count(numbers.begin(), numbers.end(), number) > 0;
}

/// These come both with and without harm to the GPU: a time-out under load, Blackwell's NVLink
/// errors, and the news that the driver's verdict has changed.
constexpr std::array kXidsOfEitherKind{109, 144, 145, 146, 147, 148, 149, 150, 154};
constexpr std::array kXidsOfPrograms{8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 68, 69};

bool breaks_gpu(const Xid& xid, const Config& config) {
  if (!is_among(config.broken_xids, xid.number))
    return xid.needs_reset == true && !is_among(config.ignored_xids, xid.number);
  return xid.needs_reset != false || !is_among(kXidsOfEitherKind, xid.number);
}

/// A GPU that was dead from the start has no UUID.
std::string key_of(const Gpu& gpu) {
  return gpu.names.uuid.empty() ? formatted("unnamed {}", gpu.names.index) : gpu.names.uuid;
}

}  // namespace

void HealthRule::check() {
  for (const Xid& xid : monitor_.take_xids()) on_xid(xid);
  check_for_losses();
  check_driver();
}

void HealthRule::tell_holders(const std::string& uuid, const std::string& text) {
  for (const auto& [id, job] : parts_.table.leased()) {
    if (job->parent == 0 && job->has_gpu(uuid)) parts_.escalation.warn(*job, Topic::kHealth, text);
  }
}

void HealthRule::on_xid(const Xid& xid) {
  const Gpu* gpu = monitor_.find(xid.uuid);
  if (gpu == nullptr) return;
  const Outage* outage = outages_.find(*gpu);
  if (breaks_gpu(xid, parts_.config)) {
    const bool is_new = outage == nullptr || outage->state != GpuState::kFailed;
    if (!is_new && gpu->parent.empty()) return;
    outages_.set(gpu->physical_uuid(),
                 Outage{GpuState::kFailed, formatted("the driver reported Xid {}", xid.number)});
    (void)journal_.write();
    if (is_new)
      parts_.notifier.alert(
          formatted("GPU {0} ({1}) is out of service after Xid {2}; to reset it, first run "
                    "'gpuq admin drain' so that the daemon lets go of the driver, and afterwards "
                    "'gpuq admin resume' and 'gpuq admin resume {0}'",
                    gpu->names.index, gpu->physical_uuid(), xid.number));
    return tell_holders(
        xid.uuid,
        formatted("GPU {} has failed with Xid {}, which is not the job's fault; check its results",
                  gpu->names.index, xid.number));
  }
  // One crash can give hundreds of Xids, so each is reported at most once a minute.
  const Duration now = parts_.clock.now().steady;
  const auto [told, is_new] = xids_told_.try_emplace({xid.uuid, xid.number}, now);
  if (!is_new && now - told->second < std::chrono::minutes(1)) return;
  told->second = now;
  log("GPU {} reported Xid {}, and stays in service", gpu->names.index, xid.number);
  if (is_among(parts_.config.ignored_xids, xid.number)) return;
  tell_holders(xid.uuid, formatted("GPU {} reported Xid {}, {}", gpu->names.index, xid.number,
                                   is_among(kXidsOfPrograms, xid.number)
                                       ? "which points to a fault in a program and not in the GPU"
                                       : "and stays in service; check the job's results"));
}

void HealthRule::check_for_losses() {
  const auto& gpus = monitor_.gpus();
  // A new GPU counts as present at first, so that one that is lost from the start is reported.
  std::map<std::string, const Gpu*> listed;
  for (const Gpu& gpu : gpus) {
    listed[key_of(gpu)] = &gpu;
    if (seen_.insert(key_of(gpu)).second) present_[key_of(gpu)] = gpu.names.index;
  }
  std::erase_if(present_, [&](const auto& entry) {
    const auto& [uuid, index] = entry;
    const Gpu* gpu = listed.contains(uuid) ? listed.at(uuid) : nullptr;
    if (gpu != nullptr && !gpu->lost) return false;
    const std::string text = formatted(
        "GPU {} ({}) {}", index, uuid,
        gpu != nullptr ? "has failed: " + gpu->fault : "is no longer listed by the driver");
    // No alert is sent for a MIG slice or a drained GPU that disappears, as an admin did that.
    if (gpu != nullptr ||
        (!uuid.starts_with("MIG-") && outages_.find({.names = {.uuid = uuid}}) == nullptr))
      parts_.notifier.alert(text + "; see the kernel's log, and reboot or replace it");
    tell_holders(uuid, text);
    return true;
  });
  for (const Gpu& gpu : gpus) {
    if (!gpu.lost && !gpu.names.uuid.empty()) present_[gpu.names.uuid] = gpu.names.index;
  }
}

void HealthRule::check_driver() {
  const auto& last_error = monitor_.last_error();
  if (!last_error) {
    failing_since_.reset();
    if (std::exchange(has_told_of_failure_, false))
      parts_.notifier.alert("the driver works again, and jobs are starting");
    return;
  }
  if (monitor_.is_resting()) return;
  if (!failing_since_) failing_since_ = parts_.clock.now().steady;
  // A driver that is slow for a moment is not worth a message.
  if (parts_.clock.now().steady - *failing_since_ >= parts_.config.probe_restart &&
      !std::exchange(has_told_of_failure_, true))
    parts_.notifier.alert("no job can start: " + last_error->message);
}

void HealthRule::rest_if_drained() {
  const auto& gpus = monitor_.gpus();
  const bool all_out =
      gpus.empty() ? monitor_.last_error() && outages_.all().contains(Outages::kWholeMachine)
                   : std::all_of(gpus.begin(), gpus.end(), [this](const Gpu& gpu) {
                       return gpu.excluded || outages_.find(gpu) != nullptr;
                     });
  monitor_.set_resting(all_out && !outages_.all().empty() && parts_.table.leased().empty());
  check_driver();
}

}  // namespace gl::daemon
