#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "launch/placement.h"

namespace gl::launch {

/// Replaces each `%{gpu.…}`, `%{job.…}`, `%{task.…}` and `%{param.…}`, and `%%{` with `%{`. All
/// other text is left alone. With `shell_variables`, the text is a line for bash, and values go in
/// by `as_shell_word`.
Result<std::string> fill_placeholders(std::string_view text, const Placement& placement,
                                      Strings* shell_variables = nullptr);

/// Whether `text` could be filled for a job with this many GPUs.
Result<> check_placeholders(std::string_view text, size_t gpu_count,
                            const std::optional<Task>& task = std::nullopt);

}  // namespace gl::launch
