#pragma once

#include <span>

#include "base/text.h"

namespace gl::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(const Strings&);
};

/// The program's commands, or those under one of them.
struct CommandSet {
  std::string_view prefix;  ///< " admin"
  std::string_view about;
  std::span<const Command> commands;
  std::string_view examples;  ///< One on each line, without the program's name.

  /// Runs the command that the arguments name, or prints help.
  [[nodiscard]] int dispatch(Strings arguments) const;

 private:
  [[nodiscard]] int print_help() const;
};

}  // namespace gl::cli
