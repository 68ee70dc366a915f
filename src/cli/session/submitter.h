#pragma once

#include "client/endpoint.h"
#include "protocol/messages.h"

namespace gl::cli {

/// What a job that is submitted now inherits from this process.
protocol::SubmitEnvironment own_submit_environment(const Endpoint& endpoint);

}  // namespace gl::cli
