#pragma once

#include "base/text.h"

namespace gl::top {

/// A job's output as printable lines of at most `width`, much as a terminal would have left them:
/// with tabs expanded, no colours, and the last state of each progress bar.
Strings log_lines(std::string_view output, size_t width);

}  // namespace gl::top
