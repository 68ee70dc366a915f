#include "daemon/requests/bulk_change.h"
#include "daemon/runtime/log.h"

namespace gl::daemon {

Result<> handle(const Changing& with, const Call& call, const protocol::KillRequest& request) {
  const UserId caller = call.uid();
  // A job is newer than its dependencies, so it is killed before their end could cancel it.
  BulkChange kill{.ids = request.jobs, .any_user = request.any_user, .is_newest_first = true};
  kill.waits_its_turn = false;  // No other change can undo it.
  if (request.mine) {
    for (const auto& [id, job] : with.table.all()) {
      if (job.uid == caller && job.sweep_id == 0 && job.rules().is_ours) kill.ids.push_back(id);
    }
  }
  kill.check = [caller,
                may_force = request.any_user && call.is_admin()](const Job& job) -> Result<> {
    if (job.has_ended()) return {};
    if (!job.rules().is_ours && !may_force) {
      return fail(Code::kDenied, "job {} is Grid Engine's ({}); stop it with qdel", job.id,
                  job.spec->name);
    }
    log("uid {} kills job {}", caller, job.id);
    return {};
  };
  kill.apply = [&with, caller](const Job& job) -> Result<> {
    with.engine.stop(job.id, StopCause::kKill,
                     job.uid == caller ? "its owner killed it" : "an admin killed it");
    return {};
  };
  return change_each(with, call, std::move(kill));
}

}  // namespace gl::daemon
