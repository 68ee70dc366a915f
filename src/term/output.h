#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace gl::cli {

/// "gpu-lease" or "gpuq", as the user called it.
std::string_view program_name();

/// Writes a command's result to stdout, and returns its exit status.
int print(std::string_view text);

/// One line of our own on stderr.
void say(std::string_view message);

/// Says what failed, as JSON on stdout if asked, and returns the exit status for it.
int report(const Error& error, bool as_json = false);

}  // namespace gl::cli
