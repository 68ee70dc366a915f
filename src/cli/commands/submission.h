// What `submit`, `shell` and `rerun` have in common.
#pragma once

#include "client/endpoint.h"
#include "protocol/messages.h"

namespace gl::cli {

struct OutputOptions {
  EndpointOptions endpoint;
  bool quiet = false;
  bool json = false;

  std::vector<Option> after(std::vector<Option> own) {
    own.push_back({"--quiet,-q", "", "Print only the job's id", &quiet});
    own.push_back(json_option(json));
    return endpoint.after(std::move(own));
  }
};

/// Sends a `submit` or a `rerun`, with the caller's environment.
template <typename Reply = protocol::SubmitReply, typename Message>
Result<Reply> send_submission(const EndpointOptions& options, Message message);

/// Prints what was queued. With `attaching`, the job's terminal follows at once.
void announce(const protocol::SubmitReply& reply, const OutputOptions& output, bool attaching);

}  // namespace gl::cli
