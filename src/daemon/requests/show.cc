// `show`, and `wait`, which answers with the same view later.

#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

std::optional<int> pid_of_command(const Job& job) {
  const Attempt& attempt = *job.attempt;
  if (!job.is<Running>() || !job.rules().has_command) return std::nullopt;
  if (!job.rules().is_launched) return attempt.process.pid;
  // A background job's command is not named to the daemon. It is its supervisor's first child.
  const std::vector<int> children = os::children_of(attempt.supervisor.pid);
  return children.empty() ? std::nullopt : std::optional(children.front());
}

Result<> show(const Looking& with, const Call& call, const protocol::ShowRequest& request) {
  const auto job = with.journal.recall(request.job);
  if (!job) return pass_on(job);
  protocol::JobView view = with.views.job(*job);
  view.pid = pid_of_command(*job);
  if (request.full) {
    if (job->rules().is_launched && job->spec->script.output.empty())
      view.log_cap = call.config.log_cap;
    const JobRequest asked{*job->spec, job->terms};
    view.request = call.uid() == job->uid ? asked : without_secrets(asked);
    auto attempts = with.journal.attempts_of(job->id);
    if (!attempts) return pass_on(attempts);
    view.earlier_attempts = std::move(*attempts);
  }
  call.reply(view);
  return {};
}

}  // namespace

Result<> handle(const Looking& with, const Call& call, const protocol::ShowRequest& request) {
  const auto job = with.journal.recall(request.job);
  if (!job) return pass_on(job);
  with.users.name(job->uid);
  with.readings.when_fresh(*call.client, [&with, call, request](const auto& /*freshness*/) {
    call.refuse_if_failed(show(with, call, request));
  });
  return {};
}

Result<> handle(const Looking& with, const Call& call, const protocol::WaitRequest& request) {
  const auto job = with.journal.recall(request.job);
  if (!job) return pass_on(job);
  if (job->has_ended() || (request.until_started && job->attempt->started_at))
    return handle(with, call, protocol::ShowRequest{job->id});
  with.subscriptions.add_waiter(*call.client, job->id, request.until_started);
  return {};
}

}  // namespace gl::daemon
