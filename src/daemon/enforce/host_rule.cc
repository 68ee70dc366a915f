#include "daemon/enforce/host_rule.h"

#include <algorithm>

#include "daemon/scheduling/gpu_inventory.h"
#include "os/clock.h"
#include "os/host_use.h"
#include "sched/host_shares.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestInterval = 100ms;
constexpr Duration kLongestInterval = 1s;
/// About as fast as a job can fill memory.
constexpr Bytes kFillPerMs = 4 * kMiB;
constexpr int kKillFirst = 1000;

Weight gpu_weight_of(const Job& job, const Gpus& gpus) {
  Weight weight = 0;
  for (const GpuNames& names : job.attempt->gpus) weight += weight_on(job, gpus.find(names.uuid));
  return weight;
}

/// Left to itself the kernel kills the largest process, which may be of a job within its share.
void offer_to_kernel(const std::vector<HostSampler::Sample>& samples, std::optional<size_t> worst) {
  const std::set<int> chosen =
      worst ? std::set(samples[*worst].pids.begin(), samples[*worst].pids.end()) : std::set<int>();
  for (const HostSampler::Sample& sample : samples) {
    for (const int pid : sample.pids) {
      if (chosen.contains(pid) != (os::oom_score_adj_of(pid) == kKillFirst))
        os::set_oom_score_adj(pid, chosen.contains(pid) ? kKillFirst : 0);
    }
  }
}

}  // namespace

HostRule::HostRule(Loop& loop, RuleParts parts, JobEngine& engine, const HostResources& machine,
                   Controllers controllers)
    : parts_(parts),
      engine_(engine),
      machine_(machine),
      controllers_(std::move(controllers)),
      next_(loop),
      worker_(loop, 1) {}

void HostRule::on_change(const JobChange& change) {
  if (change.kind == JobChange::kAttemptEnded) last_cpu_.erase(change.job.id);
  if (change.kind == JobChange::kStarted || change.kind == JobChange::kAttemptEnded) check_soon();
}

void HostRule::check_soon() {
  is_stale_ = true;
  const Duration due = parts_.clock.now().steady + kShortestInterval;
  if (is_checking_ || due_ <= due) return;
  due_ = due;
  next_.after(kShortestInterval, [this] { check(); });
}

HostRule::Round HostRule::plan() const {
  /// Floors that added up to all of the memory would leave none for people's own shells.
  constexpr Bytes kFloorPercent = 80;
  constexpr Weight kGpuWeight = 100;
  const Config& config = parts_.config;
  const HostAmount host = config.bookable(machine_.amount());
  Round round{.most = {config.keep_cpus > 0 ? config.bookable_cores(machine_) : Cores(),
                       config.keep_ram ? host.ram : 0},
              .ram = host.ram};
  std::vector<HostHolder> holders;
  for (const auto& [id, job] : parts_.table.leased()) {
    if (!job->rules().has_command || job->is<Releasing>()) continue;
    if (parts_.clock.now().steady - job->attempt->started_steady.value_or(Duration()) <
        kShortestInterval / 2) {
      round.has_young_jobs = true;
      continue;
    }
    const Job* outer = parts_.table.find(job->parent);
    const bool is_outermost = outer == nullptr || !outer->rules().has_command;
    round.subjects.push_back({*job, job->spec->host.ram > 0 ? job->spec->host.ram : host.ram});
    round.is_outermost.push_back(is_outermost);
    if (is_outermost) holders.push_back({gpu_weight_of(*job, parts_.gpus), job->spec->host});
  }
  const std::vector<HostShare> shares =
      divide_host(holders, host, parts_.gpus.count_in_pool() * kWholeGpu);
  auto share = shares.begin();
  for (size_t i = 0; i < round.subjects.size(); ++i) {
    if (!round.is_outermost[i]) continue;
    const auto [processors, ram] = *share++;
    round.subjects[i].share = ram;
    round.shares.push_back(
        {round.subjects[i].job.attempt->cgroup,
         static_cast<int>(std::max<Weight>(processors * kGpuWeight / kWholeGpu, 1)),
         ram / 100 * kFloorPercent});
  }
  return round;
}

void HostRule::check() {
  is_checking_ = true;
  is_stale_ = false;
  due_ = kNever;
  worker_.run([this, round = plan()]() mutable -> Callback {
    carry_out(round);
    // The round is moved on, so that its copies of the jobs are destroyed on the loop.
    return [this, round = std::move(round)] { take_in(round); };
  });
}

/// Runs on the worker.
void HostRule::carry_out(Round& round) {
  // systemd resets the floors of its own cgroups when it is reloaded.
  constexpr Duration kShareLife = 10s;
  round.at = os::monotonic_time();
  controllers_.cap_all(round.most);
  if (round.shares != shared_ || round.at - shared_at_ > kShareLife) {
    controllers_.share_out(round.shares);
    std::tie(shared_, shared_at_) = std::tie(round.shares, round.at);
  }
  if (round.subjects.empty()) return;

  round.samples = sampler_.sample(round.subjects);
  Bytes unused = round.ram;
  Bytes below_caps = round.ram;
  // If no job is over by this much, something else has taken the memory.
  Bytes most_excess = round.ram / 50;
  std::optional<size_t> worst;
  for (size_t i = 0; i < round.subjects.size(); ++i) {
    const auto& [job, share] = round.subjects[i];
    const Bytes used = round.samples[i].ram;
    if (job.spec->host.ram > 0) below_caps = std::min(below_caps, share - std::min(share, used));
    if (!round.is_outermost[i]) continue;
    unused -= std::min(unused, used);
    if (used > share + most_excess) std::tie(worst, most_excess) = std::pair(i, used - share);
  }
  const Bytes left = std::min(unused, os::available_ram());
  if (left < std::max(round.ram / 8, kFillPerMs * kLongestInterval.count()))
    offer_to_kernel(round.samples, worst);
  round.headroom = std::min(left, below_caps);
}

void HostRule::take_in(const Round& round) {
  for (size_t i = 0; i < round.samples.size(); ++i) {
    const Job& sampled = round.subjects[i].job;
    const Job* job = parts_.table.find(sampled.id);
    if (job != nullptr && job->attempt->mark == sampled.attempt->mark &&
        !round.samples[i].pids.empty())
      record(Job(*job), round.samples[i], round.at);
  }
  is_checking_ = false;
  if (is_stale_ || round.has_young_jobs) return check_soon();
  if (round.subjects.empty()) return;
  const Duration interval =
      std::clamp(Duration(round.headroom / kFillPerMs), kShortestInterval, kLongestInterval);
  due_ = parts_.clock.now().steady + interval;
  next_.after(interval, [this] { check(); });
}

void HostRule::record(const Job& job, const HostSampler::Sample& sample, Duration at) {
  HostUsage usage = job.attempt->host_usage;
  usage.ram = sample.ram;
  usage.peak_ram = std::max(usage.peak_ram, usage.ram);
  // Without a cgroup, the time of an orphan is lost when it ends.
  usage.cpu_time = std::max(usage.cpu_time.value_or(Duration()), sample.cpu_time);
  CpuReading& last = last_cpu_.try_emplace(job.id, CpuReading{at, sample.cpu_time}).first->second;
  if (at - last.at >= kLongestInterval * 9 / 10) {
    usage.cpu =
        static_cast<int>(std::max(sample.cpu_time - last.cpu_time, 0ms) * 1000 / (at - last.at));
    usage.peak_cpu = std::max(usage.peak_cpu, usage.cpu);
    last = {at, sample.cpu_time};
  }
  engine_.send(job.id, event::HostMeasured{usage});

  const Bytes cap = job.spec->host.ram;
  const auto* stopping = std::get_if<Stopping>(&job.status);
  if (cap == 0 || sample.ram <= cap || job.is<Releasing>() ||
      (stopping != nullptr && stopping->force != Stopping::Force::kTerminated))
    return;
  const std::string reason = formatted(
      "it ran out of host memory: it was killed for using {} with a --ram of {}; ask for more",
      format_ram(sample.ram), format_ram(cap));
  engine_.warn_client(job.id, reason);
  engine_.stop(job.id, StopCause::kOverRam, reason);
}

}  // namespace gl::daemon
