#include "client/job_wait.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "os/clock.h"

namespace gl::cli {

using namespace std::chrono_literals;

Result<std::optional<protocol::JobView>> JobWait::await(std::optional<Duration> deadline,
                                                        int other) {
  for (;;) {
    if (!link_) {
      auto link = DaemonLink::connect(endpoint_);
      if (!link && !has_connected_) return pass_on(link);
      has_connected_ = true;
      if (link) link_.emplace(std::move(*link)).send(request_);
    }
    Duration patience = link_ ? 1h : 100ms;
    if (deadline) patience = std::clamp<Duration>(*deadline - os::monotonic_time(), 0ms, patience);
    std::array<pollfd, 2> ready{{{link_ ? link_->fd().get() : -1, POLLIN, 0}, {other, POLLIN, 0}}};
    ::poll(ready.data(), ready.size(), static_cast<int>(patience.count()));

    if (link_ && ready[0].revents != 0) {
      const bool open = link_->receive();
      if (const auto line = link_->next_line()) {
        auto job = protocol::decode_reply<protocol::JobView>(*line);
        if (!job) return pass_on(job);
        return std::optional(std::move(*job));
      }
      if (!open) link_.reset();
    } else if (ready[1].revents != 0 || (deadline && os::monotonic_time() >= *deadline)) {
      return std::optional<protocol::JobView>();
    }
  }
}

std::string end_of(const protocol::JobView& job) {
  return formatted("{} {}{}{}", job.id, name_of(job.state), job.reason.empty() ? "" : ": ",
                   printable(job.reason));
}

int exit_status_of(const protocol::JobView& job) {
  switch (job.state) {
    case JobState::kSucceeded: return 0;
    case JobState::kTimedOut: return kExitTimeLimit;
    case JobState::kCancelled: return exit_status_for(Code::kCancelled);
    case JobState::kFailed: return job.exit_code.value_or(kExitOwnFailure);
    default: return kExitOwnFailure;
  }
}

}  // namespace gl::cli
