// The mistakes in a submit that can be seen before its job has waited for a night.
#pragma once

#include <functional>

#include "model/job_request.h"
#include "term/options.h"

namespace gl::cli {

struct SubmitLine {
  const Strings& arguments;  ///< All that followed "submit".
  const std::vector<Option>& options;
  /// Whether the user has jobs that have not ended. It is asked only about a mistake.
  std::function<bool()> has_earlier_jobs;
};

/// Fails if the job is sure to, and otherwise returns the warnings.
Result<Strings> find_mistakes(const JobRequest& job, const SubmitLine& line);

}  // namespace gl::cli
