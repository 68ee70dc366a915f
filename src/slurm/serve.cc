#include "slurm/serve.h"

#include "os/socket.h"
#include "protocol/codec.h"
#include "slurm/calendar.h"
#include "slurm/jobs.h"
#include "slurm/start.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

using namespace std::chrono_literals;

template <typename Reply>
std::string line_for(const Result<Reply>& reply) {
  return reply ? protocol::encode_reply(*reply) : protocol::encode_error(reply.error());
}

protocol::Outcomes change_each(const std::vector<JobId>& ids, bool any_user,
                               const Strings& command) {
  protocol::Outcomes outcomes;
  for (const JobId id : ids) {
    auto job = show_job(id);
    if (job && job->uid != ::geteuid() && !any_user)
      job = fail(Code::kDenied, "job {} belongs to {}; ask them, or as an admin add --any-user", id,
                 job->user);
    if (job && !job->ended_at) {
      Strings words = command;
      const auto name = name_for_slurm(*job);
      words.push_back(name.value_or(""));
      const auto done = name ? ask(words) : name;
      job = done ? show_job(id) : pass_on(done);
    }
    outcomes.jobs.push_back(job ? protocol::JobOutcome{id, job->state, job->time_limit}
                                : protocol::JobOutcome{.id = id, .error = job.error()});
  }
  return outcomes;
}

struct Answerer {
  const os::Fd& client;

  std::string operator()(const protocol::SubmitRequest& request) const {
    return line_for(submit(request.job));
  }
  std::string operator()(const protocol::ShowRequest& request) const {
    return line_for(show_job(request.job));
  }
  std::string operator()(const protocol::OverviewRequest& request) const {
    return line_for(overview(request.table, request.only));
  }

  std::string operator()(const protocol::CalendarRequest& /*request*/) const {
    return line_for(calendar());
  }
  std::string operator()(const protocol::ReserveRequest& request) const {
    return protocol::encode_error(
        {Code::kUsage,
         formatted(
             "'reserve{}' has no meaning on Slurm, where only admins make reservations; ask one "
             "for 'scontrol create reservation', and use it with --in NAME",
             request.job.spec.conditions.begin_at ? " --begin" : "")});
  }

  std::string operator()(const protocol::HoldRequest& request) const {
    return protocol::encode_reply(change_each(request.jobs, request.any_user,
                                              {"scontrol", request.release ? "release" : "hold"}));
  }

  std::string operator()(const protocol::KillRequest& request) const {
    if (!request.agent.empty()) {
      return protocol::encode_error(
          {Code::kUsage,
           "--agent has no meaning on Slurm, which records none; name the jobs alone"});
    }
    std::vector<JobId> ids = request.jobs;
    const auto all = request.mine ? overview(false) : protocol::Overview();
    if (!all) return protocol::encode_error(all.error());
    for (const protocol::JobView& job : all->jobs) {
      const JobId id = job.sweep.value_or(job.id);
      if (job.uid == ::geteuid() && std::count(ids.begin(), ids.end(), id) == 0) ids.push_back(id);
    }
    return protocol::encode_reply(change_each(ids, request.any_user, {"scancel"}));
  }

  // Slurm has no event to wait for. Asking less and less often spares its controller.
  std::string operator()(const protocol::WaitRequest& request) const {
    for (Duration pause = 100ms;; pause = std::min<Duration>(pause * 5 / 4, 15s)) {
      const auto job = show_job(request.job);
      const bool away = !job && job.error().code == Code::kNoDaemon && pause > 100ms;
      if (!away && (!job || job->ended_at || (request.until_started && job->started_at)))
        return line_for(job);
      if (os::wait_readable(client, pause)) return "";
    }
  }

  template <typename Other>
  std::string operator()(const Other& /*request*/) const {
    return protocol::encode_error(
        {Code::kUsage,
         formatted(
             "'{}' has no meaning on Slurm; use Slurm's own command, or GPU_LEASE_BACKEND=local",
             Other::kName)});
  }
};

}  // namespace

void serve(const os::Fd& client) {
  std::string input;
  while (os::wait_readable(client, std::nullopt) && os::receive_some(client, input) > 0) {
    while (const auto line = os::take_line(input)) {
      const auto request = protocol::decode_request(*line);
      os::send_all(client.get(), request ? std::visit(Answerer{client}, *request)
                                         : protocol::encode_error(request.error()));
    }
  }
}

}  // namespace gl::slurm
