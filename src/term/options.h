#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "model/job.h"

namespace gl::cli {

using OptionalText = std::optional<std::string>;

struct Option {
  const char* names;  ///< "--count,--gpus"
  const char* value;  ///< What help calls its value; empty for a flag.
  const char* help;
  std::variant<bool*, OptionalText*, Strings*> target;
};

/// What a command accepts, and its --help.
struct Syntax {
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
std::optional<int> parse_arguments(const Syntax& syntax, const Strings& arguments);

Option json_option(bool& target);

/// Job ids, from arguments that may each list several. There must be at least `least`.
Result<std::vector<JobId>> parse_job_ids(const Strings& texts, size_t least = 1);
Result<JobId> parse_one_job_id(const Strings& texts);

/// The value of a flag that takes a whole number of at least `least`, or `absent`.
Result<int> number_flag(std::string_view flag, const OptionalText& text, int least, int absent);

/// The value of a flag that takes a duration, if it was given.
Result<std::optional<Duration>> duration_flag(std::string_view flag, const OptionalText& text);

}  // namespace gl::cli
