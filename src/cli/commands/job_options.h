#pragma once

#include <functional>
#include <vector>

#include "model/job_request.h"
#include "term/options.h"

namespace gl::cli {

/// The options that describe a job, each with how it is read into the request.
class JobOptions {
 public:
  /// With `has_script` false there are none that say what `submit` runs, or when.
  explicit JobOptions(Scope scope, bool has_script = true);

  /// These, followed by the command's `own`.
  std::vector<Option> before(const std::vector<Option>& own);

  /// After the arguments have been parsed.
  [[nodiscard]] Result<JobRequest> read() const;

 private:
  template <typename Given>
  using Reader = std::function<Result<>(const Given&, JobRequest&)>;

  struct Entry {
    Option option;
    std::variant<bool, OptionalText, Strings> given;
    std::function<Result<>(const Entry&, JobRequest&)> read;
  };

  /// `Given` is bool for a flag, std::string for one value, and Strings for one that may repeat.
  /// `reader` is called only if the option was given.
  template <typename Given>
  void add(const char* names, const char* value, const char* help, Reader<Given> reader);

  void add_gpu_options();
  void add_command_options();
  void add_submit_options();

  std::vector<Entry> entries_;
};

/// The options with which `update` and `rerun` change a request.
class ChangeOptions {
 public:
  /// These, followed by the command's `own`.
  std::vector<Option> before(const std::vector<Option>& own);
  [[nodiscard]] Result<RequestChange> read() const;

 private:
  OptionalText count_;
  OptionalText memory_;
  OptionalText cpus_;
  OptionalText ram_;
  OptionalText time_;
  OptionalText max_parallel_;
  OptionalText name_;
};

Result<int> parse_priority(const std::string& text);

}  // namespace gl::cli
