#include "launch/placeholders.h"

#include <algorithm>

#include "base/spelling.h"
#include "launch/shell_line.h"

namespace gl::launch {
namespace {

Failure unknown(std::string_view name) {
  Strings known{"gpu.count", "gpu.docker", "gpu.fraction", "job.docker", "job.id", "job.port"};
  for (const std::string& kind : gpu_name_kinds()) known.push_back("gpu." + kind);
  const std::string shown = quoted_value(formatted("%{{{}}}", name));
  if (const auto close = nearest(name, known)) {
    return fail(Code::kUsage, "unknown placeholder {}; did you mean '%{{{}}}'?", shown, *close);
  }
  return fail(Code::kUsage, "unknown placeholder {}; use one of {}, or %%{{ for a literal %{{",
              shown, join(known, ", "));
}

Result<std::string> task_value(std::string_view name, const Task& task) {
  if (name == "task.index" && task.index) return std::to_string(*task.index);
  Strings known;
  if (task.index) known.emplace_back("%{task.index}");
  for (const std::string& param : task.params) {
    const size_t equals = param.find('=');
    if (name == "param." + param.substr(0, equals)) return param.substr(equals + 1);
    known.push_back(formatted("%{{param.{}}}", param.substr(0, equals)));
  }
  return fail(Code::kUsage, "unknown placeholder {}; {}", quoted_value(formatted("%{{{}}}", name)),
              known.empty() ? "it needs a sweep: add --array or --param"
                            : "this sweep has " + join(known, ", "));
}

bool is_task_name(std::string_view name) {
  return name.starts_with("task.") || name.starts_with("param.");
}

Result<std::string> value_of(std::string_view name, const Placement& placement) {
  if (placement.task && is_task_name(name)) return task_value(name, *placement.task);
  if (name == "job.id") return std::to_string(placement.job);
  if (name == "job.port") return std::to_string(placement.port);
  // Docker's daemon starts a container, so the job's mark has to be handed over.
  if (name == "job.docker")
    return formatted("--ulimit=locks={}:-1",
                     placement.mark == 0 ? "-1" : std::to_string(placement.mark));
  if (name == "gpu.count") return std::to_string(placement.gpus.size());
  // Servers take more than the fraction that they are given, so a tenth is left for that.
  if (name == "gpu.fraction")
    return formatted("0.{:04}", placement.share_permille.value_or(1000) * 9);
  // Docker reads the value as CSV, so a list needs quotes of its own.
  if (name == "gpu.docker") {
    const auto uuids = value_of("gpu.uuid", placement);
    return uuids ? formatted("\"device={}\"", *uuids) : uuids;
  }
  if (!name.starts_with("gpu.")) return unknown(name);

  const std::string_view rest = name.substr(4);
  const size_t dot = rest.find('.');
  const auto names = gpu_names_as(rest.substr(0, dot), placement.gpus);
  if (!names) return unknown(name);
  if (placement.may_lack_names &&
      (names->empty() || std::count(names->begin(), names->end(), kUnknownName) > 0))
    return fail(
        Code::kNoGpu, "'%{{{}}}' {}; 'gpu-lease ids' says more", name,
        names->empty() ? "has no value, as this job has no GPU" : "cannot be known from here");
  if (dot == std::string_view::npos) return join(*names, ",");
  const auto position = to_integer<size_t>(rest.substr(dot + 1));
  if (!position) return unknown(name);
  if (*position >= names->size()) {
    return fail(Code::kUsage,
                "'%{{{}}}' is past the job's {}, numbered from 0; lower it, or raise --count", name,
                counted(names->size(), "GPU"));
  }
  return (*names)[*position];
}

}  // namespace

Result<std::string> fill_placeholders(std::string_view text, const Placement& placement,
                                      Strings* shell_variables) {
  std::string filled;
  while (!text.empty()) {
    if (text.starts_with("%%{")) {
      filled += "%{";
      text.remove_prefix(3);
    } else if (text.starts_with("%{gpu.") || text.starts_with("%{job.") ||
               (placement.task && text.starts_with("%{") && is_task_name(text.substr(2)))) {
      const size_t close = text.find('}');
      if (close == std::string_view::npos) {
        return fail(Code::kUsage, "the placeholder {} is not closed; add '}}'", quoted_value(text));
      }
      const auto value = value_of(text.substr(2, close - 2), placement);
      if (!value) return pass_on(value);
      filled +=
          shell_variables != nullptr ? as_shell_word(*value, filled, *shell_variables) : *value;
      text.remove_prefix(close + 1);
    } else {
      const size_t plain = std::min(text.find('%', 1), text.size());
      filled += text.substr(0, plain);
      text.remove_prefix(plain);
    }
  }
  return filled;
}

Result<> check_placeholders(std::string_view text, size_t gpu_count,
                            const std::optional<Task>& task) {
  if (text.find("%{") == std::string_view::npos) return {};
  // A count beyond any machine's is the daemon's to refuse.
  const Placement sample{.gpus = std::vector<GpuNames>(std::min<size_t>(gpu_count, 1024)),
                         .task = task};
  if (const auto filled = fill_placeholders(text, sample); !filled) return pass_on(filled);
  return {};
}

}  // namespace gl::launch
