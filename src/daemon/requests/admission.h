#pragma once

#include <functional>

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// Fails where the kernel cannot follow a job's processes.
Result<> check_kernel();

/// Runs `admit` once the GPUs are known, and sends the client any error that it returns.
void admit_when_cards_known(const Call& call, std::function<Result<>(const Call&)> admit);

/// Completes a job that has its owner, request, time limit and parent: checks that the request can
/// be met, applies the admin's limits to it as `jobs` that queue, and gives it an id.
Result<Job> complete_job(const Call& call, Job job, size_t jobs = 1);

/// What every request for GPUs has in common.
inline Job draft_from(const JobRequest& request) {
  Job job;
  job.spec.edit() = request.spec;
  job.terms = request.terms;
  return job;
}

protocol::SubmitReply reply_for(Daemon& daemon, const Job& job);

/// Says whether a queued job waits, why, and until when.
void add_outlook(Daemon& daemon, const Job& job, protocol::SubmitReply& reply);
/// Stores a job that no client waits for, with its tasks if it is a sweep, and queues it. The
/// client gets `reply`, with why it waits, once that is on disk.
Result<> store_and_queue(const Call& call, std::vector<Job> jobs, protocol::SubmitReply reply);
void acknowledge(const Call& call, const std::shared_ptr<protocol::SubmitReply>& reply);

}  // namespace gl::daemon
