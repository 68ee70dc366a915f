#include "daemon/requests/admission.h"

#include <algorithm>
#include <csignal>

#include "daemon/requests/submit_checks.h"
#include "daemon/scheduling/short_gpus.h"
#include "os/identity.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

constexpr size_t kLongestAgent = 64;
constexpr size_t kLongestLabels = 8192;

Result<std::optional<Duration>> limit_for(const Job& job, const TimeLimits& limits) {
  const std::optional<Duration> asked = job.terms.time_limit;
  if (asked && (*asked <= Duration::zero() || *asked > kLongestDuration)) {
    return fail(Code::kUsage, "a time limit must be above zero and at most {}",
                format_duration(kLongestDuration));
  }
  if (asked && limits.most && *asked > *limits.most) {
    const std::string most = format_duration(*limits.most);
    if (asked == kLongestDuration && !job.spec->slurm_labels.empty())
      return fail(Code::kImpossible, "--time is unlimited, and the maximum is {}; ask for that",
                  most);
    const std::string in_parts = formatted(
        ", or if the job resumes from checkpoints, run it in parts with --time {} --requeue {}",
        most, std::min<int64_t>((*asked - Duration(1)) / *limits.most, kMostAttempts));
    return fail(Code::kImpossible, "--time {} is above the maximum of {}; ask for less{}",
                format_duration(*asked), most,
                job.rules().is_submitted && !job.spec->script.is_batch() ? in_parts : "");
  }
  if (asked) return asked;
  return limits.usual && (!limits.most || limits.usual < limits.most) ? limits.usual : limits.most;
}

bool could_have(const Job& outer, const Gpu& gpu) {
  if (outer.has_lease()) return outer.has_gpu(gpu.names.uuid);
  return outer.attempt->carried.booked.empty() ? outer.spec->gpus.accepts(gpu)
                                               : outer.has_booked(gpu.names.uuid);
}

Result<> check_warning(const Job& job) {
  const auto& [signal, before, target] = job.spec->warning;
  if (signal == 0) return {};
  if (signal < 0 || signal > SIGRTMAX)
    return fail(Code::kUsage, "--warn: there is no signal {}", signal);
  // Slurm's --signal need not fit in the limit.
  if (target != SignalTarget::kPrograms && before >= Duration::zero() && before <= kLongestDuration)
    return {};
  if (!job.terms.time_limit) return fail(Code::kUsage, "--warn needs a time limit; add --time");
  if (before <= Duration::zero() || before >= *job.terms.time_limit) {
    return fail(
        Code::kUsage,
        "--warn {} ahead does not fit in a time limit of {}; write it with a unit, like USR1@5m",
        format_duration(before), format_duration(*job.terms.time_limit));
  }
  return {};
}

Result<> check_grace(const Spec& spec, const Config& config) {
  const Duration most = std::max(config.max_grace, config.grace);
  if (!spec.grace || (*spec.grace >= Duration::zero() && *spec.grace <= most)) return {};
  return fail(Code::kImpossible,
              "--grace {} is outside the range of 0s to {}; write it with a unit, like 90s, or ask "
              "an admin for more",
              format_duration(*spec.grace), format_duration(most));
}

}  // namespace

Result<> check_names(const Spec& spec) {
  if (auto fits = check_length("the agent's name", spec.agent, kLongestAgent); !fits) return fits;
  if (join(spec.slurm_labels, " ").size() > kLongestLabels)
    return fail(Code::kUsage, "a job's comment and other labels may have {} bytes; shorten them",
                kLongestLabels);
  if (auto fits = check_length("--name", spec.name, protocol::kLongestName); !fits) return fits;
  return check_length("--key", spec.key, protocol::kLongestName);
}

Result<> check_kernel() {
  static const bool has_pidfds = os::open_pidfd(::getpid()) || (errno != ENOSYS && errno != EPERM);
  if (has_pidfds) return {};
  return fail(Code::kInternal,
              "no job can be followed here, as pidfd_open is missing or forbidden, as in gVisor "
              "before May 2026; use Linux 5.3 or later, or another container runtime");
}

Job draft_from(const JobRequest& request, JobKind kind, UserId uid) {
  Job job{.kind = kind, .uid = uid, .terms = request.terms};
  job.spec.edit() = request.spec;
  return job;
}

void Admission::when_ready(const Call& call, size_t ids, std::function<Result<>()> admit) {
  call.client->defer();
  const auto finish = [call, admit = std::move(admit)](const Result<>& ready) {
    if (call.client->is_open()) call.refuse_if_failed(ready ? admit() : ready);
  };
  parts_.readings.when_gpus_known([this, ids, finish](const Result<>& known) {
    if (!known) return finish(known);
    parts_.journal.when_ids_ready(ids, finish);
  });
}

/// Checks the request against the GPUs that the job could ever get, and against its owner's limit.
Result<> Admission::resolve_gpus(Job& job) const {
  const Job* parent = parts_.table.find(job.parent);
  GpuRequest& asked = job.spec.edit().gpus;
  if (parent != nullptr && asked.mig.empty() && asked.count > 0) asked.mig = parent->spec->gpus.mig;
  const bool takes_host = job.rules().keeper == Keeper::kSupervisor || job.is_sweep();
  if (!takes_host && asked.count == 0 && asked.ids.empty())
    return fail(Code::kUsage, "--count 0 asks for no GPU; ask for 1 or more");
  std::vector<const Gpu*> gpus;
  Bytes largest = 0;
  for (const Gpu& gpu : parts_.gpus.gpus()) {
    if (parent != nullptr && !could_have(*parent, gpu)) continue;
    gpus.push_back(&gpu);
    largest = std::max(largest, gpu.memory_total.value_or(0));
  }
  const std::string pool = parent != nullptr         ? formatted("the enclosing job {}", parent->id)
                           : parts_.gpus.simulated() ? "this simulated machine"
                                                     : "this machine";
  auto request = resolve_request(std::move(asked), gpus, pool);
  if (!request) return pass_on(request);
  asked = std::move(*request);
  if (parent != nullptr && parent->is_queued() && asked.count > parent->spec->gpus.count) {
    return fail(Code::kImpossible,
                "--count {} can never be met: reservation {} is for {}; ask for fewer", asked.count,
                parent->id, counted(parent->spec->gpus.count, "GPU"));
  }
  if (parent != nullptr && parent->spec->gpus.share && asked.count > 0) {
    const Bytes booked = parent->spec->gpus.memory;
    if (asked.memory > booked) {
      return fail(Code::kImpossible, "--memory asks for {}, but {} has booked {}; ask for less",
                  format_size(asked.memory), pool, format_size(booked));
    }
    if (!std::exchange(asked.share, true)) asked.memory = booked;
  }
  const Weight weight = weight_of(asked.count, asked.booking(), largest);
  if (auto possible = takes_host ? parts_.host.resolve(job, weight) : Result<>(); !possible)
    return possible;
  const auto most = parts_.accounts.limits_of(job.uid).gpus;
  if (job.parent != 0 || job.spec->preemptible || !most || weight <= *most * kWholeGpu) return {};
  return fail(
      Code::kImpossible,
      "--count {} can never be met: your limit is {} at once; ask for fewer, or ask an admin",
      asked.count, counted(*most, "GPU"));
}

Result<> Admission::check_queue_limit(UserId uid, size_t queued) const {
  const auto most = parts_.accounts.limits_of(uid).queued;
  if (!most || queued == 0) return {};
  if (queued > static_cast<size_t>(*most)) {
    return fail(Code::kImpossible,
                "{} can never be queued: your limit is {}; submit fewer at a time, or ask an admin",
                counted(queued, "job"), *most);
  }
  if (parts_.table.load_of(uid).queued + queued <= static_cast<size_t>(*most)) return {};
  return fail(
      Code::kLimit,
      "you would have more than {} queued, which is your limit; try again when some have started",
      counted(*most, "job"));
}

Result<const Job*> Admission::find_reservation(JobId id, UserId uid) const {
  const Job* reservation = parts_.table.find(id);
  if (reservation == nullptr || reservation->kind != JobKind::kReservation ||
      reservation->phase() != Phase::kCommand)
    return fail(Code::kUsage, "--in {} is no active reservation; make one with 'gpu-lease reserve'",
                id);
  if (reservation->uid != uid)
    return fail(Code::kUsage, "--in {} is a reservation of {}'s; make your own", id,
                parts_.users.name(reservation->uid));
  return reservation;
}

Result<Job> Admission::complete(const Call& call, Job job, size_t queued) {
  if (auto checked = check(call, job, queued); !checked) return pass_on(checked);
  return number(std::move(job));
}

Result<> Admission::check(const Call& call, Job& job, size_t queued) {
  if (job.uid == call.uid())
    parts_.accounts.note_groups(job.uid, os::groups_of_peer(call.client->fd()));
  return check_request(call.config, job, queued);
}

Result<> Admission::check_request(const Config& config, Job& job, size_t queued) {
  parts_.users.name(job.uid);
  parts_.cgroups.refresh_limits(job.uid);
  if (const Job* parent = parts_.table.find(job.parent);
      parent != nullptr && parent->is<Stopping>())
    return fail(Code::kCancelled, "job {}, which this runs inside, is being stopped", parent->id);
  auto checked = resolve_gpus(job);
  if (checked) checked = check_queue_limit(job.uid, queued);
  if (checked) checked = check_names(*job.spec);
  if (checked) checked = check_grace(*job.spec, config);
  if (!checked) return checked;
  const auto limit = limit_for(job, parts_.accounts.time_limits(job));
  if (!limit) return pass_on(limit);
  job.has_default_limit = job.has_default_limit || !job.terms.time_limit;
  job.terms.time_limit = *limit;
  checked = check_warning(job);
  if (checked && job.spec->requeue > 0 && !job.terms.time_limit)
    return fail(Code::kUsage, "--requeue needs a time limit; add --time");
  return checked ? check_short_gpus(job, parts_.gpus.gpus(), config) : checked;
}

/// Clears the --cpus and --ram that equal the defaults, so that they follow a new number of GPUs.
void Admission::drop_default_host(Job& job) const {
  Job plain = job;
  plain.spec.edit().host = {};
  if (!resolve_gpus(plain)) return;
  HostAmount& host = job.spec.edit().host;
  if (host.cpus == plain.spec->host.cpus) host.cpus = 0;
  if (host.ram == plain.spec->host.ram) host.ram = 0;
}

Result<Job> Admission::revise(const Config& config, Job job, const RequestChange& change) {
  const GpuRequest& gpus = job.spec->gpus;
  if (change.count > 0 && !gpus.ids.empty() && change.count != gpus.count) {
    return fail(Code::kUsage,
                "job {} names its GPUs with --ids, so it cannot take --count {}; submit it anew",
                job.id, *change.count);
  }
  if (change.count || change.memory) drop_default_host(job);
  change.apply_to(job.spec.edit(), job.terms);
  if (change.time_limit) job.has_default_limit = false;
  auto checked = check_request(config, job, 0);
  // A sweep's placeholders are checked with its tasks.
  if (checked && change.count && !job.is_sweep()) checked = check_placeholders(job, job.task);
  if (!checked) return pass_on(checked);
  return job;
}

Result<Job> Reviser::revise(Job job) {
  const auto is_alike = [&job](const Job& other) {
    return other.terms.time_limit == job.terms.time_limit && other.parent == job.parent &&
           other.has_default_limit == job.has_default_limit &&
           (&*other.spec == &*job.spec || *other.spec == *job.spec);
  };
  if (!last_ || !is_alike(last_->first)) {
    auto revised = admission_.revise(config_, job, change_);
    if (!revised) return revised;
    last_.emplace(job, std::move(*revised));
  }
  job.spec = last_->second.spec;
  job.terms.time_limit = last_->second.terms.time_limit;
  job.has_default_limit = last_->second.has_default_limit;
  return job;
}

Result<Job> Admission::number(Job job) {
  const auto id = parts_.journal.take_ids(1 + job.sweep->tasks);
  if (!id) return pass_on(id);
  job.id = *id;
  job.submitted_at = parts_.clock.now().wall;
  job.first_reading = parts_.gpus.next_reading();
  return job;
}

}  // namespace gl::daemon
