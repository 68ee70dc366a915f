#include "launch/placeholders.h"

#include <algorithm>

namespace gl::launch {
namespace {

Failure unknown(std::string_view name) {
  Strings known{"gpu.count", "job.id", "job.port"};
  for (const std::string& kind : gpu_name_kinds()) known.push_back("gpu." + kind);
  const std::string shown = quoted_value(formatted("%{{{}}}", name));
  if (const auto close = nearest(name, known)) {
    return fail(Code::kUsage, "unknown placeholder {}; did you mean '%{{{}}}'?", shown, *close);
  }
  return fail(Code::kUsage, "unknown placeholder {}; use one of {}, or %%{{ for a literal %{{",
              shown, join(known, ", "));
}

Result<std::string> value_of(std::string_view name, const Placement& placement) {
  if (name == "job.id") return std::to_string(placement.job);
  if (name == "job.port") return std::to_string(placement.port);
  if (name == "gpu.count") return std::to_string(placement.gpus.size());
  if (!name.starts_with("gpu.")) return unknown(name);

  const std::string_view rest = name.substr(4);
  const size_t dot = rest.find('.');
  const auto names = gpu_names_as(rest.substr(0, dot), placement.gpus);
  if (!names) return unknown(name);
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

Result<std::string> fill_placeholders(std::string_view text, const Placement& placement) {
  std::string filled;
  while (!text.empty()) {
    if (text.starts_with("%%{")) {
      filled += "%{";
      text.remove_prefix(3);
    } else if (text.starts_with("%{gpu.") || text.starts_with("%{job.")) {
      const size_t close = text.find('}');
      if (close == std::string_view::npos) {
        return fail(Code::kUsage, "the placeholder {} is not closed; add '}}'", quoted_value(text));
      }
      const auto value = value_of(text.substr(2, close - 2), placement);
      if (!value) return pass_on(value);
      filled += *value;
      text.remove_prefix(close + 1);
    } else {
      const size_t plain = std::min(text.find('%', 1), text.size());
      filled += text.substr(0, plain);
      text.remove_prefix(plain);
    }
  }
  return filled;
}

Result<> check_placeholders(std::string_view text, size_t gpu_count) {
  if (text.find("%{") == std::string_view::npos) return {};
  // A count beyond any machine's is the daemon's to refuse.
  const Placement sample{.gpus = std::vector<GpuNames>(std::min<size_t>(gpu_count, 1024))};
  if (const auto filled = fill_placeholders(text, sample); !filled) return pass_on(filled);
  return {};
}

}  // namespace gl::launch
