// Finds the word that a user meant to type, for "did you mean" hints.
#pragma once

#include "base/text.h"

namespace gl {

/// The candidate that `typed` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view typed, const Strings& candidates);

/// The same, but only if there is little doubt: one candidate alone begins so, or is a key away.
std::optional<std::string> sure_match(std::string_view typed, const Strings& candidates);

}  // namespace gl
