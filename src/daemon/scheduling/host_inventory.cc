#include "daemon/scheduling/host_inventory.h"

#include <algorithm>

#include "sched/core_choice.h"

namespace gl::daemon {

template <typename Amount>
const Job* HostInventory::source(JobId parent, Amount HostAmount::*resource) const {
  const Job* outer = table_.find(parent);
  while (outer != nullptr && outer->spec->host.*resource == 0) outer = table_.find(outer->parent);
  return outer;
}

HostAmount HostInventory::capacity(JobId parent) const {
  HostAmount amount = config_.bookable(machine_.amount());
  if (const Job* outer = source(parent, &HostAmount::cpus)) amount.cpus = outer->spec->host.cpus;
  if (const Job* outer = source(parent, &HostAmount::ram)) amount.ram = outer->spec->host.ram;
  return amount;
}

HostAmount HostInventory::booked_by(const Job& job, JobId parent) const {
  HostAmount amount = job.spec->host;
  if (amount.empty()) return amount;
  if (source(job.parent, &HostAmount::cpus) != source(parent, &HostAmount::cpus)) amount.cpus = 0;
  if (source(job.parent, &HostAmount::ram) != source(parent, &HostAmount::ram)) amount.ram = 0;
  return amount;
}

Result<> HostInventory::resolve(Job& job, Weight gpus) const {
  /// A supervisor and a shell need about this much.
  constexpr Bytes kLeastRam = 16 * kMiB;
  HostAmount& asked = job.spec.edit().host;
  const HostAmount most = capacity(job.parent);
  const auto whose = [&](const Job* outer) {
    return outer != nullptr ? formatted("the enclosing job {} has", outer->id)
                            : std::string("jobs on this machine can have");
  };
  if (asked.cpus < 0)
    return fail(Code::kUsage, "--cpus {} will not do; ask for 1 or more", asked.cpus);
  if (asked.ram > 0 && asked.ram < kLeastRam)
    return fail(Code::kUsage, "--ram is too small to start a job in; ask for 16M or more");
  if (asked.cpus > most.cpus) {
    return fail(Code::kImpossible, "--cpus {} can never be met: {} {}; ask for fewer", asked.cpus,
                whose(source(job.parent, &HostAmount::cpus)), counted(most.cpus, "processor"));
  }
  if (asked.ram > most.ram) {
    return fail(Code::kImpossible, "--ram of {} can never be met: {} {} ({}); ask for less",
                format_ram(asked.ram), whose(source(job.parent, &HostAmount::ram)),
                format_ram(most.ram), format_size(most.ram / kMiB * kMiB));
  }
  if (asked.cpus == 0 && job.spec->gpus.count == 0) asked.cpus = 1;
  // A job inside a command has the defaults of that command around it already.
  const Job* outer = table_.find(job.parent);
  if (gpus == 0 || (outer != nullptr && outer->rules().has_command)) return {};
  // Rounded down, so that the sharers of a GPU need no more than it has.
  if (asked.cpus == 0 && config_.cpus_per_gpu)
    asked.cpus = static_cast<int>(
        std::clamp<Weight>(*config_.cpus_per_gpu * gpus / kWholeGpu, 1, most.cpus));
  if (asked.ram == 0 && config_.ram_per_gpu) {
    const double wanted =
        static_cast<double>(*config_.ram_per_gpu) * static_cast<double>(gpus) / kWholeGpu;
    asked.ram =
        std::max(static_cast<Bytes>(std::min(wanted, static_cast<double>(most.ram))), kLeastRam);
  }
  return {};
}

std::string HostInventory::choose_cores(const Job& job, const std::vector<const Gpu*>& gpus) const {
  if (job.spec->host.cpus == 0) return "";
  const Job* outer = source(job.parent, &HostAmount::cpus);
  Cores free =
      outer != nullptr ? parse_cores(outer->attempt->cores) : config_.bookable_cores(machine_);
  std::set<int> taken;
  for (const auto& [id, other] : table_.leased()) {
    if (booked_by(*other, job.parent).cpus == 0) continue;
    for (const int core : parse_cores(other->attempt->cores)) taken.insert(core);
  }
  std::erase_if(free, [&](int core) { return taken.contains(core); });
  std::vector<Cores> near;
  near.reserve(gpus.size());
  for (const Gpu* gpu : gpus) near.push_back(parse_cores(gpu->near_cores));
  return format_cores(gl::choose_cores(std::move(free), near, job.spec->host.cpus));
}

}  // namespace gl::daemon
