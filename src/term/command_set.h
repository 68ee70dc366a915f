#pragma once

#include <span>

#include "base/text.h"

namespace gl::cli {

struct Command {
  std::string_view name;
  std::string_view summary;  ///< Help leaves out a command that has none.
  int (*run)(const Strings&);
  std::string_view group;    ///< It is the first under "Commands GROUP:" in the help.
  std::string_view aliases;  ///< Other names that it answers to, with spaces between.
  std::string_view guesses;  ///< Words that are answered with its name, but do not run it.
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
