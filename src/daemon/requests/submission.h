// What `submit`, `rerun` and `reserve` share.
#pragma once

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// How much of the daemon's memory one user's active jobs may take.
constexpr size_t kMostBytesPerUser = size_t{256} << 20U;

/// Who the caller is, and with what their job is to start. Call it as soon as the request comes, as
/// the caller's pid could change hands later.
Result<Context> submitters_context(const Call& call, const protocol::SubmitEnvironment& submitter);

/// Whether the user's jobs may take so much more of the daemon's memory.
Result<> check_room(const Submitting& with, UserId uid, size_t bytes);

/// For a job that runs again from the environment `python`. Empty unless that is a change.
Strings python_warnings(const Job& job, const std::string& python);

/// Stores a complete job, with its tasks if it is a sweep, and queues it. The client hears of it,
/// and why it waits, once it is on disk.
Result<> store_and_queue(const Submitting& with, const Call& call, const Job& job,
                         std::vector<Job> tasks = {}, Strings notes = {},
                         const Strings& warnings = {});

/// For a request whose --key is that of an earlier job.
void answer_with_earlier(const Submitting& with, const Call& call, const Job& earlier,
                         const Spec& asked);

}  // namespace gl::daemon
