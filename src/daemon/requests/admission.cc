#include "daemon/requests/admission.h"

#include <algorithm>
#include <csignal>

#include "daemon/views.h"
#include "os/clock.h"
#include "os/identity.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

constexpr size_t kLongestAgent = 64;

Result<> check_limits(Daemon& daemon, const Job& job, size_t jobs,
                      std::span<const Gpu* const> cards) {
  const Limits limits = daemon.accounts.limits_of(job.uid);
  Bytes largest = 0;
  for (const Gpu* gpu : cards) largest = std::max(largest, gpu->memory_total.value_or(0));
  if (job.parent == 0 && limits.gpus &&
      weight_of(job.spec->gpus.count, job.spec->gpus.booking(), largest) >
          *limits.gpus * kWholeGpu) {
    return fail(
        Code::kImpossible,
        "--count {} can never be met: your limit is {} at once; ask for fewer, or ask an admin",
        job.spec->gpus.count, counted(*limits.gpus, "GPU"));
  }
  if (limits.queued && jobs > static_cast<size_t>(*limits.queued)) {
    return fail(Code::kImpossible,
                "{} can never be queued: your limit is {}; submit fewer at a time, or ask an admin",
                counted(jobs, "job"), *limits.queued);
  }
  if (jobs > 0 && limits.queued &&
      daemon.ledger.load_of(job.uid).queued + jobs > static_cast<size_t>(*limits.queued)) {
    return fail(
        Code::kLimit,
        "you would have more than {} queued, which is your limit; try again when some have started",
        counted(*limits.queued, "job"));
  }
  return {};
}

Result<std::optional<Duration>> limit_for(std::optional<Duration> asked, const TimeLimits& limits) {
  if (asked && (*asked <= Duration::zero() || *asked > kLongestDuration)) {
    return fail(Code::kUsage, "a time limit must be above zero and at most {}",
                format_duration(kLongestDuration));
  }
  if (asked && limits.most && *asked > *limits.most) {
    return fail(Code::kImpossible, "--time {} is above the maximum of {}; ask for less",
                format_duration(*asked), format_duration(*limits.most));
  }
  if (asked) return asked;
  return limits.usual && (!limits.most || limits.usual < limits.most) ? limits.usual : limits.most;
}

Result<> check_warning(const Job& job) {
  const auto& [signal, before] = job.spec->warning;
  if (signal == 0) return {};
  if (signal < 0 || signal > SIGRTMAX)
    return fail(Code::kUsage, "--warn: there is no signal {}", signal);
  if (!job.terms.time_limit) return fail(Code::kUsage, "--warn needs a time limit; add --time");
  if (before <= Duration::zero() || before >= *job.terms.time_limit) {
    return fail(
        Code::kUsage,
        "--warn {} ahead does not fit in a time limit of {}; write it with a unit, like USR1@5m",
        format_duration(before), format_duration(*job.terms.time_limit));
  }
  return {};
}

}  // namespace

Result<> check_kernel() {
  static const bool has_pidfds = os::open_pidfd(::getpid()) || (errno != ENOSYS && errno != EPERM);
  if (has_pidfds) return {};
  return fail(Code::kInternal,
              "no job can be followed here, as pidfd_open is missing or forbidden, as in gVisor "
              "before May 2026; use Linux 5.3 or later, or another container runtime");
}

void admit_when_cards_known(const Call& call, std::function<Result<>(const Call&)> admit) {
  call.daemon.when_cards_known([&daemon = call.daemon, client = call.client.defer(),
                                writer = call.writer,
                                admit = std::move(admit)](const Result<>& known) {
    if (!client->is_open()) return;
    const Result<> admitted = known ? admit({daemon, *client, writer}) : known;
    if (!admitted) client->refuse(admitted.error());
  });
}

Result<Job> complete_job(const Call& call, Job job, size_t jobs) {
  Daemon& daemon = call.daemon;
  if (job.uid == call.client.peer().uid)
    daemon.accounts.note_groups(job.uid, os::groups_of_peer(call.client.fd()));
  daemon.containment.refresh_limits(job.uid);
  const LiveJob* parent = daemon.ledger.find(job.parent);
  GpuRequest& asked = job.spec.edit().gpus;
  if (parent != nullptr && asked.mig.empty()) asked.mig = parent->spec->gpus.mig;
  if (parent != nullptr && parent->phase == Phase::kStopping) {
    return fail(Code::kCancelled, "job {}, which this runs inside, is being stopped", parent->id);
  }
  std::vector<const Gpu*> cards;
  for (const Gpu& gpu : daemon.monitor.gpus()) {
    if (parent == nullptr || parent->has_gpu(gpu)) cards.push_back(&gpu);
  }
  const std::string pool = parent != nullptr ? formatted("the enclosing job {}", parent->id)
                           : daemon.monitor.simulated() ? "this simulated machine"
                                                        : "this machine";
  auto request = resolve_request(std::move(asked), cards, pool);
  if (!request) return pass_on(request);
  asked = std::move(*request);
  if (parent != nullptr && parent->spec->gpus.share && asked.memory > parent->spec->gpus.memory) {
    return fail(Code::kImpossible, "--memory asks for {}, but {} has booked {}; ask for less",
                format_size(asked.memory), pool, format_size(parent->spec->gpus.memory));
  }
  if (parent != nullptr && parent->spec->gpus.share && !std::exchange(asked.share, true))
    asked.memory = parent->spec->gpus.memory;
  if (auto within = check_limits(daemon, job, jobs, cards); !within) return pass_on(within);
  if (job.spec->agent.size() > kLongestAgent)
    return fail(Code::kUsage, "the agent's name has {} bytes; keep it to {}",
                job.spec->agent.size(), kLongestAgent);

  const auto limit = limit_for(job.terms.time_limit, daemon.accounts.time_limits(job));
  if (!limit) return pass_on(limit);
  job.terms.time_limit = *limit;
  if (auto checked = check_warning(job); !checked) return pass_on(checked);
  if (job.spec->name.size() > protocol::kLongestName) {
    return fail(Code::kUsage, "--name has {} bytes; keep it to {}", job.spec->name.size(),
                protocol::kLongestName);
  }

  const auto id = daemon.ledger.new_id();
  if (!id) return pass_on(id);
  job.id = *id;
  job.submitted_at = os::wall_time();
  return job;
}

void add_outlook(Daemon& daemon, const Job& job, protocol::SubmitReply& reply) {
  const protocol::JobView view = view_of(daemon, job, kUsualHorizon);
  reply.waits = view.reason != kAboutToStart;
  reply.reason = view.reason;
  reply.expected = view.expected;
}

protocol::SubmitReply reply_for(Daemon& daemon, const Job& job) {
  return {.id = job.id,
          .tasks = job.tasks,
          .first_task = job.tasks > 0 ? std::optional(job.id + 1) : std::nullopt,
          .interactive = job.spec->script.interactive,
          .fence = daemon.containment.can_fence(daemon.monitor.gpus()),
          .simulated = daemon.monitor.simulated(),
          .time_limit = job.terms.time_limit};
}

void acknowledge(const Call& call, const std::shared_ptr<protocol::SubmitReply>& reply) {
  call.daemon.ledger.sync([client = call.client.shared_from_this(), reply](const Result<>& synced) {
    if (synced) return client->reply(protocol::encode_reply(*reply));
    client->refuse({Code::kStorage, formatted("job {} is queued, but a power cut could lose it: {}",
                                              reply->id, synced.error().message)});
  });
}

Result<> store_and_queue(const Call& call, std::vector<Job> jobs, protocol::SubmitReply reply) {
  Daemon& daemon = call.daemon;
  std::vector<LiveJob*> added;
  added.reserve(jobs.size());
  for (Job& job : jobs) {
    added.push_back(&daemon.ledger.add(std::move(job)));
    daemon.ledger.save_later(*added.back());
  }
  if (auto stored = daemon.ledger.flush(); !stored) {
    for (const LiveJob* job : added) daemon.ledger.forget(job->id);
    return stored;
  }
  // The rest is done while the disk works.
  const auto answer = std::make_shared<protocol::SubmitReply>(std::move(reply));
  acknowledge(call, answer);
  // So that `tail -f` finds them at once. A start makes any that is missing.
  if (added.front()->kind == JobKind::kBackground) {
    for (const char* stream : {"stdout", "stderr"})
      (void)daemon.files.open_log(*added.front(), stream);
  }
  for (LiveJob* job : added) {
    job->reading = daemon.monitor.next_reading();
    if (job->kind != JobKind::kSweep) daemon.backlog.admit(*job);
  }
  add_outlook(daemon, *added.front(), *answer);
  return {};
}

}  // namespace gl::daemon
