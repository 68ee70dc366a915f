#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.h"
#include "core/job.h"
#include "core/text.h"

namespace gl::cli {

using OptionalText = std::optional<std::string>;

struct Option {
  const char* names;  ///< "--count,--gpus"
  const char* value;  ///< What help calls its value; empty for a flag.
  const char* help;
  std::variant<bool*, OptionalText*, Strings*> target;
};

/// What a command accepts, and its --help.
struct Usage {
  const char* command;
  const char* synopsis;
  const char* about;
  const char* examples;
  std::vector<Option> options;
  Strings* operands = nullptr;

  /// The first operand ends the options, as the rest is a command with options of its own.
  bool takes_command = false;
};

/// Fills the targets. Returns an exit status if the command has nothing more to do, having printed
/// its help or what is wrong.
std::optional<int> parse_arguments(const Usage& usage, const Strings& arguments);

Option json_option(bool& target);

Result<JobId> parse_job_id(std::string_view text);

}  // namespace gl::cli
