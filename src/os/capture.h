#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace gl::os {

struct Captured {
  int status = 0;  ///< As a shell reports it.
  std::string output;
  std::string errors;
};

/// Runs a program to its end, or kills it after `patience`. `input` may have up to 128 KiB.
Result<Captured> capture(const Strings& command, const Strings& environment,
                         std::string_view input = "", Duration patience = std::chrono::seconds(40));

/// The first executable of this name in the folders of `path`.
std::optional<std::string> find_program(std::string_view name, std::string_view path);

}  // namespace gl::os
