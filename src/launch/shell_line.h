#pragma once

#include <string>

#include "model/job.h"

namespace gl::launch {

/// The command that runs a line under bash, and waits for its last part even if that ends in &.
Strings bash_arguments(const std::string& line);

/// What to append to a line for it to have `value` as one word. Anything but a plain word goes by
/// way of a variable, added to `variables`, so that it cannot run as code wherever it stands.
std::string as_shell_word(const std::string& value, std::string_view line_so_far,
                          Strings& variables);

/// Whether it ends in a shell or REPL that would exit at once with no terminal.
bool needs_terminal(const Script& script);

}  // namespace gl::launch
