#pragma once

#include <vector>

#include "cli/options.h"
#include "core/job.h"

namespace gl::cli {

/// The options that describe a job.
struct JobOptions {
  OptionalText count;
  OptionalText ids;
  OptionalText memory;
  OptionalText time;
  OptionalText name;
  OptionalText leftovers;
  Strings variables;

  /// These, followed by `own`.
  std::vector<Option> before(const std::vector<Option>& own);

  [[nodiscard]] Result<Request> request() const;
  [[nodiscard]] Result<std::optional<Duration>> time_limit() const;
  [[nodiscard]] Result<Leftovers> leftovers_rule() const;
};

/// The value of a flag that takes a duration, if it was given.
Result<std::optional<Duration>> duration_flag(std::string_view flag, const OptionalText& text);

}  // namespace gl::cli
