#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace gl::cli {

/// "gpu-lease" or "gpuq", as the user called it.
std::string_view program_name();

/// Writes a command's result to stdout, and returns its exit status.
int print(std::string_view text);

/// One line of our own on stderr. On a terminal it is broken at spaces.
void say(std::string_view message);

/// Messages name a flag in one spelling. From now on, errors have the one that the user typed in
/// place of any of the `spellings`.
void prefer_spelling(const Strings& spellings, std::string_view typed);
std::string as_typed(std::string message);

/// A line for standard output. On a terminal it is broken at spaces, and what follows its first
/// part is indented by so much.
std::string fitted(std::string_view line, size_t indent = 0);

/// Says what failed, as JSON on stdout if asked, and returns the exit status for it.
int report(const Error& error, bool as_json = false);

}  // namespace gl::cli
