#pragma once

#include "model/job_request.h"

namespace gl::cli {

/// The request as the flags that would give it, like "--count 2 --retries 1".
std::string as_flags(const JobRequest& request);

}  // namespace gl::cli
