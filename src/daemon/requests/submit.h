#pragma once

#include "daemon/requests/submission.h"

namespace gl::daemon {

/// Checks a background job or a sweep, queues it, and answers the client.
Result<> submit(const Submitting& with, const Call& call, Job draft, Result<Context> context,
                Strings warnings = {});

}  // namespace gl::daemon
