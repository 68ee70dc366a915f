// The mistakes in a submit that can be seen at once, before the job waits in the queue.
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

/// Returns the warnings, or an error if the job is sure to fail.
Result<Strings> find_mistakes(const JobRequest& job, const SubmitLine& line);

}  // namespace gl::cli
