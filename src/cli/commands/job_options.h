#pragma once

#include <tuple>
#include <vector>

#include "model/job.h"
#include "term/options.h"

namespace gl::cli {

/// The options that ask for GPUs.
struct GpuOptions {
  OptionalText count;
  OptionalText ids;
  OptionalText memory;
  bool share = false;
  OptionalText model;
  OptionalText mig;
  OptionalText nodes;
  OptionalText time;
  OptionalText name;
  OptionalText agent;
  OptionalText priority;

  /// These, followed by `own`.
  std::vector<Option> before(const std::vector<Option>& own);

  /// Reads them into a request of the protocol.
  template <typename Message>
  Result<> fill(Message& message) const {
    auto values = read();
    if (!values) return pass_on(values);
    std::tie(message.request, message.time_limit, message.agent, message.priority) =
        std::move(*values);
    message.name = name.value_or("");
    return {};
  }

 private:
  [[nodiscard]] Result<std::tuple<GpuRequest, std::optional<Duration>, std::string, int>> read()
      const;
  [[nodiscard]] Result<GpuRequest> request() const;
};

/// Those, and the options of a job that has a command.
struct JobOptions {
  GpuOptions gpus;
  OptionalText warn;
  OptionalText leftovers;
  Strings variables;

  std::vector<Option> before(const std::vector<Option>& own);

  template <typename Message>
  Result<> fill(Message& message) const {
    if (auto filled = gpus.fill(message); !filled) return filled;
    const auto values = read();
    if (!values) return pass_on(values);
    std::tie(message.leftovers, message.warning) = *values;
    return {};
  }

 private:
  [[nodiscard]] Result<std::pair<Leftovers, Warning>> read() const;
};

Result<int> parse_priority(const std::string& text);

}  // namespace gl::cli
