// Taking a snapshot for --snapshot, and removing those that have expired. The client does both, so
// that the daemon never touches a user's files.
#pragma once

#include "client/endpoint.h"
#include "model/job_request.h"

namespace gl::cli {

/// Copies the git working tree that the script's directory is in, and adds to the `warnings`.
Result<Snapshot> take_snapshot(const EndpointOptions& endpoint, const Script& script,
                               Strings& warnings);

/// Keeps the snapshot from expiring for as long as this job has not ended.
void note_snapshot_user(const Snapshot& snapshot, JobId job);

/// For a snapshot that no job was given.
void discard_snapshot(const Snapshot& snapshot);

}  // namespace gl::cli
