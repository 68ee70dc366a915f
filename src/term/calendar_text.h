#pragma once

#include "protocol/views.h"

namespace gl::cli {

/// A line for each booking on each of the seven days from `now`, and then for each later one.
std::string calendar_text(const protocol::Calendar& calendar, Duration now);

}  // namespace gl::cli
