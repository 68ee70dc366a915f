#include "lookalike/shape.h"

#include <algorithm>

#include "lookalike/values.h"

namespace gl::lookalike {
namespace {

/// "2" or "h100:2"; for --gres "gpu", "gpu:2", "gpu:h100", "gpu:h100:2" or "none".
Result<int> read_gpu_count(const Given::Entry& entry, std::string& type) {
  const auto& [flag, text] = entry;
  const bool is_gres = flag == "gres";
  Strings parts = split(trim(text), ":");
  if (is_gres && lower(text) == "none") return 0;
  if (text.find(',') != std::string::npos ||
      (is_gres && !parts.empty() && parts.front() != "gpu" && parts.front() != "gres/gpu")) {
    return cannot_honour(formatted("--{} {}", flag, quoted_value(text)),
                         "ask for GPUs of one type and nothing else, as in --gres=gpu:2");
  }
  if (is_gres && !parts.empty()) parts.erase(parts.begin());
  const bool has_count = !parts.empty() && to_integer<int64_t>(parts.back());
  const int count = has_count ? to_integer<int16_t>(parts.back()).value_or(-1) : 1;
  if (has_count) parts.pop_back();
  if (count < 0 || parts.size() > 1 || (!has_count && (!is_gres || trim(text).empty())))
    return bad_value(flag, text, "a number of GPUs",
                     is_gres ? "gpu:2 or gpu:h100:2" : "2 or h100:2");
  if (!parts.empty()) type = parts.front();
  return count;
}

Result<> read_gpus(const Given& given, Shape& shape) {
  if (const auto* each = given.last_of({"gpus-per-task"})) {
    const auto count = read_gpu_count(*each, shape.gpu_type);
    if (!count) return pass_on(count);
    shape.gpus_per_task = *count;
  }
  if (const auto* all = given.last_of({"gres", "gpus", "gpus-per-node"})) {
    const auto count = read_gpu_count(*all, shape.gpu_type);
    if (!count) return pass_on(count);
    shape.gpus = *count;
  }
  return {};
}

/// The numbers of tasks and of GPUs may each follow from the other.
Result<> read_tasks(const Given& given, Shape& shape) {
  const auto tasks = given.number("ntasks");
  const auto on_node = tasks ? given.number("ntasks-per-node") : tasks;
  const auto per_gpu = on_node ? given.number("ntasks-per-gpu") : on_node;
  if (!per_gpu) return pass_on(per_gpu);
  if (*on_node > 0 && *tasks > *on_node) {
    return cannot_honour(formatted("--ntasks {} with --ntasks-per-node {}", *tasks, *on_node),
                         "there is one node, so make them equal");
  }
  const int gpus = shape.gpus.value_or(0);
  int count = *tasks > 0 ? *tasks : *on_node;
  if (count == 0) count = shape.gpus_per_task > 0 ? gpus / shape.gpus_per_task : gpus * *per_gpu;
  shape.names_tasks = count > 0;
  shape.tasks = std::max(count, 1);
  shape.tasks_per_gpu = *per_gpu;
  const int needed =
      *per_gpu > 0 ? (shape.tasks + *per_gpu - 1) / *per_gpu : shape.tasks * shape.gpus_per_task;
  if (shape.gpus == 0) shape.gpus_per_task = shape.tasks_per_gpu = 0;
  if (!shape.gpus && needed > 0) shape.gpus = needed;
  if (gpus == 0 || needed <= gpus) return {};
  return fail(Code::kUsage, "{} need {}, and not {}; ask for more GPUs or fewer tasks",
              counted(shape.tasks, "task"), counted(needed, "GPU"), gpus);
}

Result<> read_cpus(const Given& given, Shape& shape) {
  const auto* entry = given.last_of({"cpus-per-task", "cpus-per-gpu"});
  const auto each = entry != nullptr ? given.number(entry->first) : 1;
  if (!each) return pass_on(each);
  const bool is_per_gpu = entry != nullptr && entry->first == "cpus-per-gpu";
  shape.names_cpus = entry != nullptr;
  if (shape.names_cpus && !is_per_gpu) shape.cpus_per_task = *each;
  const int tasks = given.has("overcommit") ? 1 : shape.tasks;
  const int64_t cpus = is_per_gpu
                           ? std::max<int64_t>(int64_t{*each} * shape.gpus.value_or(0), tasks)
                           : int64_t{*each} * tasks;
  shape.cpus = static_cast<int>(std::min<int64_t>(cpus, kMostCores));
  return {};
}

Result<> read_ram(const Given& given, Shape& shape) {
  constexpr Bytes kLeastRam = 16 * kMiB;
  const auto* entry = given.last_of({"mem", "mem-per-cpu", "mem-per-gpu"});
  if (entry == nullptr) return {};
  const auto& [flag, text] = *entry;
  const auto size = parse_memory(text);
  if (!size) return bad_value(flag, text, "a size", "4000 (MiB) or 16G");
  const int times =
      flag == "mem" ? 1 : (flag == "mem-per-cpu" ? shape.cpus : shape.gpus.value_or(0));
  // 0 is all that there is, which a job has here by booking none.
  if (*size * times > 0) shape.ram = std::max(*size * times, kLeastRam);
  return {};
}

/// "1g.10gb".
bool is_mig_profile(std::string_view type) {
  return type.size() > 3 && type.substr(1, 2) == "g." && to_integer<int>(type.substr(0, 1));
}

}  // namespace

void Shape::book(Spec& spec) const {
  spec.gpus.count = gpus.value_or(0);
  if (gpus > 0) (is_mig_profile(gpu_type) ? spec.gpus.mig : spec.gpus.model) = gpu_type;
  // A job with GPUs that names no processors has its share of all, as any other job does.
  spec.host = {names_cpus || spec.gpus.count == 0 ? cpus : 0, ram};
}

Result<Shape> read_shape(const Given& given) {
  Shape shape;
  for (const auto read : {read_gpus, read_tasks, read_cpus, read_ram}) {
    if (auto done = read(given, shape); !done) return pass_on(done);
  }
  return shape;
}

}  // namespace gl::lookalike
