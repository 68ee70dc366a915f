#pragma once

#include <tuple>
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
  OptionalText warn;
  OptionalText name;
  OptionalText leftovers;
  Strings variables;

  /// These, followed by `own`.
  std::vector<Option> before(const std::vector<Option>& own);

  /// Reads them into a RunRequest or a SubmitRequest.
  template <typename Message>
  Result<> fill(Message& message) const {
    auto values = read();
    if (!values) return pass_on(values);
    std::tie(message.request, message.time_limit, message.leftovers, message.warning) =
        std::move(*values);
    message.name = name.value_or("");
    return {};
  }

 private:
  [[nodiscard]] Result<std::tuple<Request, std::optional<Duration>, Leftovers, Warning>> read()
      const;
  [[nodiscard]] Result<Request> request() const;
};

}  // namespace gl::cli
