// Finds the word that a user meant to type, for "did you mean" hints.
#pragma once

#include "base/text.h"

namespace gl {

/// The candidate that `typed` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest(std::string_view typed, const Strings& candidates);

/// Like `nearest`, but only if there is little doubt: exactly one candidate is a typing error away
/// from `typed`, or begins with it.
std::optional<std::string> sure_match(std::string_view typed, const Strings& candidates);

}  // namespace gl
