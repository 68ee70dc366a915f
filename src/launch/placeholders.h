#pragma once

#include <string>
#include <string_view>

#include "core/error.h"
#include "launch/placement.h"

namespace gl::launch {

/// Replaces each `%{gpu.…}` and `%{job.…}`, and `%%{` with `%{`. All other text is left alone.
Result<std::string> fill_placeholders(std::string_view text, const Placement& placement);

/// Whether `text` could be filled for a job with this many GPUs.
Result<> check_placeholders(std::string_view text, size_t gpu_count);

}  // namespace gl::launch
