#include "daemon/requests/admission.h"

#include <algorithm>
#include <csignal>

#include "os/clock.h"
#include "os/process_tree.h"

namespace gl::daemon {
namespace {

constexpr int kDeepestAncestry = 256;

bool can_enclose(const LiveJob& job) {
  return job.state == JobState::kRunning && job.phase != Phase::kReleasing;
}

/// By the nearest ancestor that bears a job's mark or is a job's command.
LiveJob* enclosing_marked_job(Ledger& ledger, const os::Credentials& peer) {
  std::vector<LiveJob*> marked;
  for (const JobId id : ledger.running()) {
    LiveJob& job = ledger.jobs().at(id);
    if (job.mark != 0 && job.cgroup.empty() && can_enclose(job)) marked.push_back(&job);
  }
  int pid = peer.pid;
  for (int depth = 0; !marked.empty() && pid > 1 && depth < kDeepestAncestry; ++depth) {
    const auto process = os::inspect_process(pid);
    if (!process) break;
    const auto mark = os::mark_of(pid);
    for (LiveJob* job : marked) {
      if (job->process == process->id) return job;
      if (job->mark == mark && os::user_of(pid) == job->uid) return job;
    }
    pid = process->parent;
  }
  return nullptr;
}

Result<std::optional<Duration>> limit_for(std::optional<Duration> asked, const TimeLimits& limits) {
  if (asked && (*asked <= Duration::zero() || *asked > kLongestDuration)) {
    return fail(Code::kUsage, "a time limit must be above zero and at most {}",
                format_duration(kLongestDuration));
  }
  if (asked && limits.most && *asked > *limits.most) {
    return fail(Code::kImpossible, "--time {} is above this machine's maximum of {}; ask for less",
                format_duration(*asked), format_duration(*limits.most));
  }
  if (asked) return asked;
  return limits.usual && (!limits.most || limits.usual < limits.most) ? limits.usual : limits.most;
}

Result<> check_warning(const Job& job) {
  const auto& [signal, before] = job.warning;
  if (signal == 0) return {};
  if (signal < 0 || signal > SIGRTMAX)
    return fail(Code::kUsage, "--warn: there is no signal {}", signal);
  if (!job.time_limit) return fail(Code::kUsage, "--warn needs a time limit; add --time");
  if (before <= Duration::zero() || before >= *job.time_limit) {
    return fail(
        Code::kUsage,
        "--warn {} ahead does not fit in a time limit of {}; write it with a unit, like USR1@5m",
        format_duration(before), format_duration(*job.time_limit));
  }
  return {};
}

}  // namespace

void admit_when_cards_known(const Call& call, std::function<Result<>(const Call&)> admit) {
  call.daemon.when_cards_known([&daemon = call.daemon, client = call.client.defer(),
                                writer = call.writer,
                                admit = std::move(admit)](const Result<>& known) {
    if (!client->is_open()) return;
    const Result<> admitted = known ? admit({daemon, *client, writer}) : known;
    if (!admitted) client->refuse(admitted.error());
  });
}

LiveJob* enclosing_job(Daemon& daemon, const os::Credentials& peer,
                       const Whereabouts& whereabouts) {
  LiveJob* found = enclosing_marked_job(daemon.ledger, peer);
  for (const JobId id : whereabouts.inside) {
    LiveJob* job = daemon.ledger.find(id);
    // Of two jobs around one process, the later is the inner.
    if (job != nullptr && can_enclose(*job) && (found == nullptr || found->id < id)) found = job;
  }
  return found;
}

Result<Job> complete_job(Daemon& daemon, Job job) {
  const LiveJob* parent = daemon.ledger.find(job.parent);
  if (parent != nullptr && parent->phase == Phase::kStopping) {
    return fail(Code::kCancelled, "job {}, which this runs inside, is being stopped", parent->id);
  }
  std::vector<const Gpu*> cards;
  for (const Gpu& gpu : daemon.monitor.gpus()) {
    const auto same = [&](const GpuNames& one) { return one.uuid == gpu.names.uuid; };
    if (parent == nullptr || std::any_of(parent->gpus.begin(), parent->gpus.end(), same)) {
      cards.push_back(&gpu);
    }
  }
  const std::string pool = parent != nullptr ? formatted("the enclosing job {}", parent->id)
                           : daemon.monitor.simulated() ? "this simulated machine"
                                                        : "this machine";
  auto request = resolve_request(std::move(job.request), cards, pool);
  if (!request) return pass_on(request);
  job.request = std::move(*request);

  const auto limit = limit_for(job.time_limit, daemon.config.time_limits(job));
  if (!limit) return pass_on(limit);
  job.time_limit = *limit;
  if (auto checked = check_warning(job); !checked) return pass_on(checked);
  if (job.name.size() > protocol::kLongestName) {
    return fail(Code::kUsage, "--name has {} bytes; keep it to {}", job.name.size(),
                protocol::kLongestName);
  }

  const auto id = daemon.ledger.new_id();
  if (!id) return pass_on(id);
  job.id = *id;
  job.submitted_at = os::wall_time();
  return job;
}

}  // namespace gl::daemon
