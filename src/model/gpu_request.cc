#include "model/gpu_request.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "model/gpu_ids.h"

namespace gl {
namespace {

constexpr size_t kLongestModel = 96;

bool contains(const Strings& list, const std::string& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

bool fits(const GpuRequest& request, const Gpu& gpu) {
  return gpu.memory_total.value_or(request.share ? 0 : request.memory) >= request.memory;
}

/// Whether the request names no GPU, no model and no size.
bool is_plain(const GpuRequest& request) {
  return request.ids.empty() && request.model.empty() && request.memory == 0;
}

/// By whole words, so that A10 is no A100, nor H200 a GH200.
bool is_model(const std::string& wanted, const Gpu& gpu) {
  if (wanted.empty()) return true;
  const Strings words = split(lower(gpu.model), " -_");
  const Strings asked = split(lower(wanted), " -_");
  return std::all_of(asked.begin(), asked.end(),
                     [&](const std::string& word) { return contains(words, word); });
}

std::string as_typed(Bytes size) {
  return formatted("{:.4g} GB ({})", static_cast<double>(size) / 1e9, format_size(size));
}

Result<Strings> resolve_ids(GpuRequest& request, std::span<const Gpu* const> pool,
                            std::string_view pool_name) {
  std::vector<GpuNames> names;
  for (const Gpu* gpu : pool) names.push_back(gpu->names);
  Strings uuids;
  for (const std::string& id : request.ids) {
    const auto found = find_gpu(id, names);
    if (!found)
      return fail(found.error().code, "--ids, in {}: {}", pool_name, found.error().message);
    const Gpu& gpu = *pool[*found];
    if (gpu.excluded) {
      return fail(Code::kImpossible,
                  "--ids: an admin has left GPU {} out of the pool; choose another",
                  gpu.names.index);
    }
    if (gpu.names.uuid.empty()) {
      return fail(Code::kBusy, "--ids: GPU {} is out of service: {}; choose another",
                  gpu.names.index, gpu.fault);
    }
    if (contains(uuids, gpu.names.uuid)) {
      return fail(Code::kUsage, "--ids {} names GPU {} twice; list each GPU once",
                  quoted_value(join(request.ids, ",")), gpu.names.index);
    }
    if (!request.within.empty() && !contains(request.within, gpu.names.uuid)) {
      return fail(Code::kImpossible,
                  "--ids: GPU {} is not in CUDA_VISIBLE_DEVICES; choose another, or drop "
                  "--within-visible",
                  gpu.names.index);
    }
    if (request.mig.empty()) request.mig = gpu.mig;
    if (request.mig != gpu.mig)
      return fail(Code::kImpossible,
                  "--ids {} is not a MIG slice of {}; give only one of the flags", quoted_value(id),
                  quoted_value(request.mig));
    if (!is_model(request.model, gpu)) {
      return fail(Code::kImpossible, "GPU {} is a {}, not --model {}; give only one of the flags",
                  gpu.names.index, gpu.model, quoted_value(request.model));
    }
    if (!fits(request, gpu)) {
      return fail(Code::kImpossible,
                  "--memory asks for {}, but GPU {} has {}; ask for less, or choose another",
                  as_typed(request.memory), gpu.names.index,
                  as_typed(gpu.memory_total.value_or(0)));
    }
    uuids.push_back(gpu.names.uuid);
  }
  return uuids;
}

Result<> check_profile(const GpuRequest& request, std::span<const Gpu* const> pool,
                       std::string_view pool_name) {
  std::set<std::string> profiles;
  for (const Gpu* gpu : pool) profiles.insert(gpu->mig);
  if (profiles.contains(request.mig) || profiles.empty()) return {};
  profiles.erase("");
  const std::string choices = join(Strings(profiles.begin(), profiles.end()), ", ");
  if (request.mig.empty())
    return fail(Code::kImpossible, "{} has MIG slices alone; add --mig with one of {}", pool_name,
                choices);
  if (profiles.empty())
    return fail(Code::kImpossible, "{} has no MIG slices; drop --mig", pool_name);
  return fail(Code::kImpossible, "--mig {} matches no slice; {} has {}", quoted_value(request.mig),
              pool_name, choices);
}

Result<> check_count(const GpuRequest& request, std::span<const Gpu* const> pool,
                     std::string_view pool_name) {
  size_t visible = 0;
  size_t large_enough = 0;
  Bytes largest = 0;
  std::set<std::string> models;
  for (const Gpu* gpu : pool) {
    if (!request.within.empty() && !contains(request.within, gpu->names.uuid)) continue;
    if (gpu->mig != request.mig) continue;
    models.insert(gpu->model);
    if (!is_model(request.model, *gpu)) continue;
    ++visible;
    if (fits(request, *gpu)) ++large_enough;
    largest = std::max(largest, gpu->memory_total.value_or(0));
  }
  const auto count = static_cast<size_t>(request.count);
  if (visible == 0 && !models.empty()) {
    return fail(Code::kImpossible, "--model {} matches no GPU; {} has {}",
                quoted_value(request.model), pool_name,
                join(Strings(models.begin(), models.end()), ", "));
  }
  if (visible == 0 && pool.empty())
    return fail(Code::kImpossible, "--count {} can never be met: {} has no GPU; give --gpus 0",
                count, pool_name);
  if (count > visible) {
    return fail(Code::kImpossible, "--count {} can never be met: {} has {}{}{}; ask for at most {}",
                count, pool_name, counted(visible, "GPU"),
                request.model.empty() ? "" : " of that model",
                request.within.empty() ? "" : " in CUDA_VISIBLE_DEVICES", visible);
  }
  if (large_enough == 0) {
    return fail(Code::kImpossible,
                "--memory asks for {}, but the largest GPU of {} has {}; ask for less",
                as_typed(request.memory), pool_name, as_typed(largest));
  }
  if (count > large_enough) {
    return fail(Code::kImpossible,
                "--count {} can never be met: {} has only {} with {}; ask for fewer or for less "
                "--memory",
                count, pool_name, counted(large_enough, "GPU"), as_typed(request.memory));
  }
  return {};
}

}  // namespace

bool GpuRequest::accepts(const Gpu& gpu) const {
  return count > 0 && !gpu.excluded && !(gpu.undersized && is_plain(*this)) && mig == gpu.mig &&
         fits(*this, gpu) && gpu.memory_available().value_or(memory) >= memory &&
         is_model(model, gpu) && (ids.empty() || contains(ids, gpu.names.uuid)) &&
         (within.empty() || contains(within, gpu.names.uuid));
}

Result<GpuRequest> resolve_request(GpuRequest request, std::span<const Gpu* const> pool,
                                   std::string_view pool_name) {
  if (request.nodes != 1)
    return fail(Code::kImpossible,
                "--nodes {} needs a cluster; drop it, or set GPU_LEASE_BACKEND=slurm",
                request.nodes);
  if (request.count == 0 && request.ids.empty()) {
    request.within.clear();
    if (request == GpuRequest{.count = 0}) return request;
    return fail(
        Code::kUsage,
        "--gpus 0 asks for no GPU, so --memory, --share, --model and --mig have no meaning; "
        "drop them, and for host memory use --ram");
  }
  if (request.share && request.memory == 0)
    return fail(Code::kUsage,
                "--share needs to know how much to book; add --memory, as in --memory 20");
  if (request.model.size() > kLongestModel)
    return fail(Code::kUsage, "--model {} is too long; give a part of the name, like H200",
                quoted_value(request.model));
  request.mig = lower(trim(request.mig));
  if (!request.ids.empty()) {
    auto uuids = resolve_ids(request, pool, pool_name);
    if (!uuids) return pass_on(uuids);
    request.ids = std::move(*uuids);
    request.count = static_cast<int>(request.ids.size());
  }
  if (!request.mig.empty() && request.count > 1)
    return fail(Code::kUsage,
                "a job can have one MIG slice, as slices cannot talk to each other; ask for one, "
                "or for whole GPUs");
  if (!request.ids.empty()) {
    request.within.clear();  // The ids have been checked against it.
    return request;
  }
  std::vector<const Gpu*> offered;
  std::copy_if(pool.begin(), pool.end(), std::back_inserter(offered),
               [](const Gpu* gpu) { return !gpu->excluded; });
  if (auto known = check_profile(request, offered, pool_name); !known) return pass_on(known);
  if (request.count < 1) {
    return fail(Code::kUsage, "--count {} will not do; ask for 0 or more", request.count);
  }
  if (auto possible = check_count(request, offered, pool_name); !possible) return pass_on(possible);
  // The client's list may be of any length, and the job keeps it for as long as it is queued.
  Strings within;
  for (const Gpu* gpu : pool) {
    if (contains(request.within, gpu->names.uuid)) within.push_back(gpu->names.uuid);
  }
  request.within = std::move(within);
  // A request that cannot do without an undersized GPU asks for "any size", which is one byte.
  if (is_plain(request) && std::count_if(pool.begin(), pool.end(), [&](const Gpu* gpu) {
                             return request.accepts(*gpu);
                           }) < request.count)
    request.memory = 1;
  return request;
}

}  // namespace gl
