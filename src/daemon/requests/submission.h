// What `submit`, `rerun` and `reserve` share.
#pragma once

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// Checks a background job or a sweep, queues it, and answers the client.
Result<> submit(const Submitting& with, const Call& call, Job draft,
                const protocol::SubmitEnvironment& submitter);

/// Stores a complete job, with its tasks if it is a sweep, and queues it. The client hears of it,
/// and why it waits, once it is on disk.
Result<> store_and_queue(const Submitting& with, const Call& call, const Job& job,
                         std::vector<Job> tasks = {});

/// For a request whose --key is that of an earlier job.
void answer_with_earlier(const Submitting& with, const Call& call, const Job& earlier,
                         const Spec& asked);

}  // namespace gl::daemon
