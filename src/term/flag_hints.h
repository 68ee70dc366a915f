// What to say to someone who has typed a flag that a command does not have.
#pragma once

#include <optional>

#include "base/text.h"

namespace gl::cli {

/// Whether `word` is one of the `words`, which have spaces between them.
bool is_among(std::string_view word, std::string_view words);

/// Our flag for one of Slurm's, with a word on its value; empty if Slurm's has no use here, and
/// nothing if it is not one of Slurm's.
std::optional<std::string_view> in_place_of_slurms(std::string_view flag);

/// What follows "unknown flag X; ", if there is anything sure to say. `known` are the command's.
std::optional<std::string> hint_for_flag(std::string_view flag, const Strings& known);

}  // namespace gl::cli
