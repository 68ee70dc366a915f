// What `submit`, `rerun` and `reserve` share.
#pragma once

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// Who the caller is, and with what their job is to start. Call it as soon as the request comes, as
/// the caller's pid could change hands later.
Result<Context> submitters_context(const Call& call, const protocol::SubmitEnvironment& submitter);

/// Checks a background job or a sweep, queues it, and answers the client.
Result<> submit(const Submitting& with, const Call& call, Job draft, Result<Context> context);

/// Stores a complete job, with its tasks if it is a sweep, and queues it. The client hears of it,
/// and why it waits, once it is on disk.
Result<> store_and_queue(const Submitting& with, const Call& call, const Job& job,
                         std::vector<Job> tasks = {}, Strings notes = {});

/// For a request whose --key is that of an earlier job.
void answer_with_earlier(const Submitting& with, const Call& call, const Job& earlier,
                         const Spec& asked);

}  // namespace gl::daemon
