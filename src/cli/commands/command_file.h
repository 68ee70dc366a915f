#pragma once

#include "base/error.h"
#include "base/text.h"

namespace gl::cli {

/// The commands in the file of `submit --file`; there is at least one. Blank lines and comments are
/// dropped, and a line that ends in a backslash goes on in the next.
Result<Strings> read_command_file(const std::string& path);
Result<Strings> parse_command_file(std::string_view bytes);

}  // namespace gl::cli
