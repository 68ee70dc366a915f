#include "daemon/scheduling/short_gpus.h"

namespace gl::daemon {

bool counts_as_short(const Job& job, const Config& config) {
  return job.terms.time_limit.value_or(kNever) <= config.short_time || job.spec->preemptible ||
         job.parent != 0 || !job.rules().is_ours || job.kind == JobKind::kAdopted;
}

Result<> check_short_gpus(const Job& job, const std::vector<Gpu>& gpus, const Config& config) {
  if (counts_as_short(job, config)) return {};
  const bool is_placed = job.has_lease() || !job.attempt->carried.booked.empty();
  std::vector<int> kept;
  int others = 0;
  for (Gpu gpu : gpus) {
    gpu.background = 0;
    const std::string& uuid = gpu.names.uuid;
    if (is_placed ? !job.has_gpu(uuid) && !job.has_booked(uuid) : !job.spec->gpus.accepts(gpu))
      continue;
    if (gpu.short_only) kept.push_back(gpu.names.index);
    others += gpu.short_only ? 0 : 1;
  }
  if (kept.empty() || others >= job.spec->gpus.count) return {};
  return fail(Code::kImpossible,
              "only jobs with a --time of {1} or less may have GPU {0}; keep to that{2}",
              comma_list(kept), format_duration(config.short_time),
              is_placed || others == 0 ? "" : ", or ask for at most " + counted(others, "GPU"));
}

}  // namespace gl::daemon
