// Command lines as Slurm reads them: with getopt_long, so that a name may be cut short.
#pragma once

#include "base/error.h"
#include "base/text.h"

namespace gl::lookalike {

struct Flag {
  const char* name;
  char letter;
  const char* value;  ///< What help calls it; like "[=N]" if it is optional, and empty for none.
  const char* help;
  const char* variable = nullptr;  ///< An environment variable that gives the flag too.
  const char* alias = nullptr;
};

/// One of Slurm's flags that cannot be honoured.
struct Refusal {
  const char* name;
  char letter;
  const char* advice;
};

/// The flags that were given, by their long names. A later one overrides an earlier one.
class Given {
 public:
  using Entry = std::pair<std::string, std::string>;

  void add(std::string name, std::string value);
  void add_all(const Given& later);

  [[nodiscard]] bool has(std::string_view name) const { return last_of({name}) != nullptr; }
  [[nodiscard]] std::optional<std::string> value(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name) const { return value(name).value_or(""); }
  /// The values of all its uses.
  [[nodiscard]] Strings all(std::string_view name) const;
  /// The same, split at commas.
  [[nodiscard]] Strings list(std::string_view name) const;
  /// The value as a whole number of at least `least`, or 0 if the flag was not given.
  [[nodiscard]] Result<int> number(std::string_view name, int least = 1) const;
  /// Of flags that exclude each other; null if none was given.
  [[nodiscard]] const Entry* last_of(std::initializer_list<std::string_view> names) const;

  Strings operands;

 private:
  std::vector<Entry> entries_;
};

struct Syntax {
  const char* synopsis;
  const char* about;
  std::vector<Flag> flags;
  std::vector<Refusal> refusals;
  bool takes_command = false;  ///< The first operand ends the flags.

  [[nodiscard]] Result<Given> parse(const Strings& words) const;
  /// What the flags' variables give.
  [[nodiscard]] Given from_environment() const;
  [[nodiscard]] std::string help() const;
};

/// "--time 'x' is not a time; write it like 90".
Failure bad_value(std::string_view flag, std::string_view value, std::string_view kind,
                  std::string_view examples);
Failure cannot_honour(std::string_view what, std::string_view advice);

}  // namespace gl::lookalike
