#include "daemon/scheduling/gpu_judge.h"

#include "model/gpu_ids.h"

namespace gl::daemon {
namespace {

bool is_in(const Strings& ids, const Gpu& gpu) {
  return std::any_of(ids.begin(), ids.end(),
                     [&](const std::string& id) { return is_named_by(id, gpu); });
}

bool is_undersized(const Gpu& gpu, const std::vector<Gpu>& machine, const Config& config) {
  constexpr Bytes kLargestDisplayGpu = 8 * kGiB;
  if (!gpu.mig.empty() || !gpu.memory_total || *gpu.memory_total > kLargestDisplayGpu) return false;
  return std::any_of(machine.begin(), machine.end(), [&](const Gpu& other) {
    return other.mig.empty() && other.memory_total >= 4 * *gpu.memory_total &&
           !is_in(config.excluded_gpus, other);
  });
}

}  // namespace

bool is_named_by(const std::string& id, const Gpu& gpu) {
  GpuNames whole = gpu.names;
  whole.uuid = gpu.physical_uuid();
  return find_gpu(id, {&gpu.names, 1}) || find_gpu(id, {&whole, 1});
}

bool GpuJudge::blocks(const GpuProcess& process, const Gpu& gpu) const {
  if (!process.compute) return false;
  const bool small = process.memory.value_or(gpu.memory_used.value_or(0)) <= config_.desktop_memory;
  // Current drivers list file managers, terminals and browsers as computing too.
  if (small && process.graphics) return false;
  const auto& info = processes_.sighting(process.pid).process;
  return !info || !(os::is_named(*info, config_.display_servers) ||
                    (small && os::is_named(*info, config_.allowed_programs)));
}

/// What would still be in use if every job on the GPU ended.
Bytes GpuJudge::background_of(const Gpu& gpu) const {
  constexpr Bytes kNegligible = 16 * kMiB;  // An idle GPU never shows quite nothing in use.
  const Jobs holders = table_.leases_on(gpu, 0);
  // Memory that cannot be traced to a process may be the holders' own, unless it was there first.
  Bytes memory = gpu.unlisted_memory() <= config_.unlisted_memory ? gpu.unlisted_memory() : 0;
  if (!holders.empty())
    memory = std::min(processes_.hidden_memory(gpu), processes_.hidden_before(holders, gpu));
  for (const GpuProcess& process : gpu.processes) {
    const auto& seen = processes_.sighting(process.pid);
    if (!process.blocks && seen.job == 0 && (holders.empty() || seen.process))
      memory += process.memory.value_or(0);
  }
  return memory > kNegligible ? memory : 0;
}

// A video that plays for a second could make the GPU too small for the first waiter, and the other
// GPUs that are kept for that waiter would then go to later jobs. So for a while the GPU keeps its
// earlier background, and is marked `squeezed`.
void GpuJudge::ignore_brief_background(const Job* first_waiter, Gpu& gpu) {
  const Background current{gpu.background, clock_.now().steady};
  Background& harmless = harmless_[gpu.names.uuid];
  if (first_waiter == nullptr || first_waiter->spec->gpus.accepts(gpu)) {
    harmless = current;
    return;
  }
  gpu.background = harmless.memory;
  gpu.squeezed = current.at - harmless.at < config_.policy.first_earmark &&
                 first_waiter->spec->gpus.accepts(gpu);
  if (!gpu.squeezed) gpu.background = current.memory;
}

void GpuJudge::judge(Gpu& gpu, const std::vector<Gpu>& machine, const Job* first_waiter) {
  for (GpuProcess& process : gpu.processes) process.blocks = blocks(process, gpu);
  gpu.background = background_of(gpu);
  gpu.undersized = is_undersized(gpu, machine, config_);
  gpu.excluded = is_in(config_.excluded_gpus, gpu);
  gpu.short_only = is_in(config_.short_gpus, gpu);
  ignore_brief_background(first_waiter, gpu);
  if (gpu.excluded) gpu.lockable.clear();  // The desktop needs it.
  if (config_.wait_for_fabric && gpu.fault.empty() && !gpu.fabric_fault.empty()) {
    gpu.fault = gpu.fabric_fault;
    gpu.remedy =
        "see 'systemctl status nvidia-fabricmanager'; its version must be the driver's, and jobs "
        "start by themselves once it is ready";
  }
}

}  // namespace gl::daemon
