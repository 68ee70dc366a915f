#include "model/job_request.h"

#include <algorithm>
#include <type_traits>
#include <utility>

namespace gl {

std::string flag_for(std::string_view field) {
  static constexpr auto kOtherNames =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"within", "within-visible"},
                                                                    {"warn_signal", "warn"},
                                                                    {"warn_before_s", "warn"},
                                                                    {"variables", "env"},
                                                                    {"begin_at", "begin"},
                                                                    {"params", "param"},
                                                                    {"reservation", "in"},
                                                                    {"time_limit_s", "time"},
                                                                    {"held", "hold"}});
  for (const auto& [name, flag] : kOtherNames) {
    if (name == field) field = flag;
  }
  for (const std::string_view unit : {"_bytes", "_s"}) {
    if (field.ends_with(unit)) field.remove_suffix(unit.size());
  }
  std::string flag = formatted("--{}", field);
  std::replace(flag.begin(), flag.end(), '_', '-');
  return flag;
}

size_t Conditions::dependency_count() const {
  return after.size() + after_any.size() + after_failure.size();
}

Dependency Conditions::dependency(size_t position) const {
  if (position < after.size()) return {after[position], Required::kSuccess};
  position -= after.size();
  if (position < after_any.size()) return {after_any[position], Required::kEnd};
  return {after_failure.at(position - after_any.size()), Required::kFailure};
}

void RequestChange::apply_to(Spec& spec, Terms& terms) const {
  spec.gpus.count = count.value_or(spec.gpus.count);
  if (count == 0) spec.gpus = {.count = 0};
  spec.gpus.memory = memory.value_or(spec.gpus.memory);
  spec.host = {cpus.value_or(spec.host.cpus), ram.value_or(spec.host.ram)};
  if (time_limit) terms.time_limit = time_limit;
  if (max_parallel && !spec.plan.empty()) spec.plan.max_parallel = *max_parallel;
  if (name) spec.name = *name;
  if (snapshot) spec.script.snapshot = *snapshot;
}

bool asks_for_more_gpus(const Spec& wanted, const Spec& earlier) {
  return wanted.gpus.count > earlier.gpus.count || wanted.gpus.booking() > earlier.gpus.booking();
}

JobRequest without_secrets(JobRequest request) {
  Spec& spec = request.spec;
  spec.script.arguments.clear();  // `command` has as much of them as `status` shows.
  spec.plan.commands.clear();
  spec.script.variables.clear();
  spec.script.batch.text.clear();
  spec.key.clear();
  spec.email.clear();
  return request;
}

std::string label_of(const Strings& labels, std::string_view name) {
  return assigned_value(labels, name).value_or("");
}

size_t size_of_lines(const SweepPlan& plan) {
  size_t bytes = 0;
  for (const std::string& line : plan.commands) bytes += sizeof(std::string) + line.size();
  return bytes;
}

size_t size_in_memory(const Spec& spec) {
  constexpr size_t kBytesPerDependency = 64;
  size_t bytes = 0;
  each_spec_field(spec, Scope::kSubmit, [&]<typename T>(const char* /*name*/, const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      bytes += value.size();
    } else if constexpr (std::is_same_v<T, Strings>) {
      for (const std::string& text : value) bytes += sizeof(std::string) + text.size();
    } else if constexpr (std::is_same_v<T, std::vector<JobId>>) {
      bytes += kBytesPerDependency * value.size();
    }
  });
  return bytes;
}

}  // namespace gl
