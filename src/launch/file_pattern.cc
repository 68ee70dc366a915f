#include "launch/file_pattern.h"

#include <algorithm>
#include <climits>

namespace gl::launch {
namespace {

std::optional<std::string> pattern_value(char letter, size_t width, const PatternValues& values) {
  /// What Slurm has as the index of a job that is in no array.
  constexpr int64_t kNoIndex = 4'294'967'294;
  const auto padded = [width](int64_t number) { return formatted("{:0{}}", number, width); };
  const int64_t index = values.index ? *values.index : kNoIndex;
  switch (letter) {
    case 'A': return padded(values.array != 0 ? values.array : values.job);
    case 'a': return padded(index);
    case 'b': return padded(index % 10);
    case 'J': return padded(values.job) + (values.step ? formatted(".{}", *values.step) : "");
    case 'j': return padded(values.job);
    case 'N': return values.host;
    case 'n': return padded(0);
    case 's': return values.step ? padded(*values.step) : "batch";
    case 't': return padded(values.rank);
    case 'u': return values.user;
    case 'x': return values.name;
    case '%': return "%";
    default: return std::nullopt;
  }
}

}  // namespace

std::string fill_file_pattern(std::string_view pattern, const PatternValues& values) {
  constexpr size_t kWidest = 10;
  std::string filled;
  // One backslash anywhere turns the whole pattern into plain text.
  if (pattern.find('\\') != std::string_view::npos) {
    filled = pattern;
    std::erase(filled, '\\');
    return filled;
  }
  // What is longer cannot be opened, and must not grow further in the daemon.
  while (!pattern.empty() && filled.size() <= PATH_MAX) {
    const size_t letter =
        pattern.front() == '%' ? pattern.find_first_not_of("0123456789", 1) : pattern.size();
    std::optional<std::string> value;
    if (letter < pattern.size()) {
      const size_t width = to_integer<size_t>(pattern.substr(1, letter - 1)).value_or(1);
      value = pattern_value(pattern[letter], std::clamp<size_t>(width, 1, kWidest), values);
    }
    const size_t taken = value ? letter + 1 : std::min(pattern.find('%', 1), pattern.size());
    filled += value ? *value : pattern.substr(0, taken);
    pattern.remove_prefix(taken);
  }
  return filled;
}

std::string batch_path(const std::string& pattern, const Job& job) {
  const Strings& labels = job.spec->slurm_labels;
  const std::string path =
      fill_file_pattern(pattern, {job.id, job.sweep_id, job.task.index, label_of(labels, "name"),
                                  label_of(labels, "user"), label_of(labels, "node")});
  return path.empty() || path.starts_with('/')
             ? path
             : formatted("{}/{}", job.spec->script.directory, path);
}

}  // namespace gl::launch
