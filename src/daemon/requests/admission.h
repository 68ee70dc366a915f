#pragma once

#include <functional>

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// Runs `admit` once the cards are known, and sends the client any error that it returns.
void admit_when_cards_known(const Call& call, std::function<Result<>(const Call&)> admit);

/// The running job that this process is part of, or null.
LiveJob* enclosing_job(Daemon& daemon, const os::Credentials& peer, const Whereabouts& whereabouts);

/// Completes a job that has its owner, request, time limit and parent: checks that the request can
/// be met, applies the admin's time limits, and gives it an id.
Result<Job> complete_job(Daemon& daemon, Job job);

}  // namespace gl::daemon
