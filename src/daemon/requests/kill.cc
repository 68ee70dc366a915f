#include "daemon/requests/bulk_change.h"
#include "daemon/runtime/log.h"

namespace gl::daemon {
namespace {

/// How the record names the agent that asked, after a space; empty if none did.
std::string agent_clause(const protocol::KillRequest& request) {
  if (!request.by_agent.empty())
    return formatted(" through the agent {}", quoted_value(request.by_agent));
  return request.agent.empty() ? "" : formatted(" with --agent {}", quoted_value(request.agent));
}

}  // namespace

Result<> handle(const Changing& with, const Call& call, const protocol::KillRequest& request) {
  const UserId caller = call.uid();
  // A job is newer than its dependencies, so it is killed before their end could cancel it.
  BulkChange kill{.ids = request.jobs, .any_user = request.any_user, .is_newest_first = true};
  kill.waits_its_turn = false;  // No other change can undo it.
  if (request.mine || (!request.agent.empty() && request.jobs.empty())) {
    for (const auto& [id, job] : with.table.all()) {
      if (job.uid == caller && job.sweep_id == 0 && job.rules().is_ours &&
          (request.agent.empty() || job.spec->agent == request.agent))
        kill.ids.push_back(id);
    }
  }
  const std::string how = agent_clause(request);
  kill.check = [caller, how, agent = request.agent,
                may_force = request.any_user && call.is_admin()](const Job& job) -> Result<> {
    if (!agent.empty() && job.spec->agent != agent) {
      return fail(
          Code::kDenied, "job {} was started by {}, and not by the agent {}; leave it alone",
          job.id,
          job.spec->agent.empty() ? "no agent" : "the agent " + quoted_value(job.spec->agent),
          quoted_value(agent));
    }
    if (job.has_ended()) return {};
    if (!job.rules().is_ours && !may_force) {
      return fail(Code::kDenied, "job {} is Grid Engine's ({}); stop it with qdel", job.id,
                  job.spec->name);
    }
    log("uid {} kills job {}{}", caller, job.id, how);
    return {};
  };
  kill.apply = [&with, caller, how](const Job& job) -> Result<> {
    with.engine.stop(job.id, StopCause::kKill,
                     (job.uid == caller ? "its owner killed it" : "an admin killed it") + how);
    return {};
  };
  return change_each(with, call, std::move(kill));
}

}  // namespace gl::daemon
