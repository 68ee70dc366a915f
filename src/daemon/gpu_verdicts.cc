#include "daemon/gpu_verdicts.h"

#include "model/gpu_ids.h"
#include "os/clock.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

/// An idle GPU never shows quite nothing in use.
constexpr Bytes kNegligibleMemory = 16 * kMiB;

bool blocks(const GpuProcess& process, const Gpu& gpu, const Config& config) {
  if (!process.compute) return false;
  const bool small = process.memory.value_or(gpu.memory_used.value_or(0)) <= config.desktop_memory;
  // Current drivers list file managers, terminals and browsers as computing too.
  if (small && process.graphics) return false;
  const auto info = os::inspect_process(process.pid);
  return !info || !(os::is_named(*info, config.display_servers) ||
                    (small && os::is_named(*info, config.allowed_programs)));
}

bool is_excluded(const Gpu& gpu, const Config& config) {
  return std::any_of(config.excluded_gpus.begin(), config.excluded_gpus.end(),
                     [&](const std::string& id) { return is_named_by(id, gpu); });
}

bool is_undersized(const Gpu& gpu, const std::vector<Gpu>& machine, const Config& config) {
  constexpr Bytes kLargestDisplayCard = 8 * kGiB;
  if (!gpu.mig.empty() || !gpu.memory_total || *gpu.memory_total > kLargestDisplayCard)
    return false;
  return std::any_of(machine.begin(), machine.end(), [&](const Gpu& other) {
    return other.mig.empty() && other.memory_total >= 4 * *gpu.memory_total &&
           !is_excluded(other, config);
  });
}

/// What would still be in use if every job on the GPU ended.
Bytes background_of(const Gpu& gpu, const Config& config, Tenants& tenants) {
  const std::vector<LiveJob*> holders = tenants.holders_of(gpu, 0);
  // Memory that cannot be traced to a process may be the holders' own, unless it was there first.
  Bytes memory = gpu.unlisted_memory() <= config.unlisted_memory ? gpu.unlisted_memory() : 0;
  if (!holders.empty())
    memory = std::min(tenants.hidden_memory(gpu), Tenants::hidden_before(holders, gpu));
  for (const GpuProcess& process : gpu.processes) {
    if (!process.blocks && tenants.job_on_card(process.pid) == nullptr &&
        (holders.empty() || os::inspect_process(process.pid)))
      memory += process.memory.value_or(0);
  }
  return memory > kNegligibleMemory ? memory : 0;
}

}  // namespace

bool is_named_by(const std::string& id, const Gpu& gpu) {
  GpuNames card = gpu.names;
  card.uuid = gpu.physical_uuid();
  return find_gpu(id, {&gpu.names, 1}) || find_gpu(id, {&card, 1});
}

// If a video that plays for a second made the GPU too small for that waiter, the other GPUs that
// are kept for it would go to later jobs.
void GpuJudge::shield_first_waiter(Gpu& gpu) {
  const LiveJob* waiter = ledger_.find(ledger_.lines().machine().kept_for());
  const Background current{gpu.background, os::monotonic_time()};
  Background& harmless = harmless_[gpu.names.uuid];
  if (waiter == nullptr || waiter->spec->gpus.accepts(gpu)) {
    harmless = current;
    return;
  }
  gpu.background = harmless.memory;
  gpu.squeezed =
      current.at - harmless.at < config_.policy.first_earmark && waiter->spec->gpus.accepts(gpu);
  if (!gpu.squeezed) gpu.background = current.memory;
}

void GpuJudge::judge(Gpu& gpu, const std::vector<Gpu>& machine) {
  for (GpuProcess& process : gpu.processes) process.blocks = blocks(process, gpu, config_);
  gpu.background = background_of(gpu, config_, tenants_);
  gpu.undersized = is_undersized(gpu, machine, config_);
  gpu.excluded = is_excluded(gpu, config_);
  shield_first_waiter(gpu);
  if (gpu.excluded) gpu.lockable.clear();  // The desktop needs it.
  if (config_.wait_for_fabric && gpu.fault.empty() && !gpu.fabric_fault.empty()) {
    gpu.fault = gpu.fabric_fault;
    gpu.remedy =
        "see 'systemctl status nvidia-fabricmanager'; its version must be the driver's, and jobs "
        "start by themselves once it is ready";
  }
}

}  // namespace gl::daemon
