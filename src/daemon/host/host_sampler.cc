#include "daemon/host/host_sampler.h"

#include <algorithm>
#include <set>

#include "os/cgroup.h"
#include "os/clock.h"
#include "os/host_use.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// Without cached files, which the kernel takes back when memory is short.
std::optional<Bytes> ram_in(const os::Cgroup& cgroup) {
  const auto all = to_integer<Bytes>(cgroup.read("memory.current"));
  if (!all) return std::nullopt;
  const std::string parts = cgroup.read("memory.stat");
  const Bytes cached = os::figure_in(parts, "active_file").value_or(0) +
                       os::figure_in(parts, "inactive_file").value_or(0);
  return *all - std::min(*all, cached);
}

Bytes exact_ram_of(const std::vector<int>& pids) {
  Bytes sum = 0;
  for (const int pid : pids) {
    if (os::is_in_parents_memory(pid)) continue;
    const auto exact = os::proportional_ram_of(pid);
    sum += exact ? *exact : os::ram_of(pid);
  }
  return sum;
}

}  // namespace

Bytes HostSampler::ram_of(const Subject& subject, const std::vector<int>& pids) {
  constexpr Duration kOvercountLife = 30s;
  Bytes quick = 0;
  for (const int pid : pids) quick += os::ram_of(pid);
  Overcount& overcount = overcounts_[subject.job.id];
  const Duration now = os::monotonic_time();
  if (pids.size() < overcount.processes) overcount = {};
  const Bytes estimate = quick - std::min(quick, overcount.size);
  const bool is_new_excess = subject.job.spec->host.ram > 0 && estimate > subject.share;
  const Bytes new_high = overcount.exact / 10 * 11;
  const bool is_stale = now - overcount.at > kOvercountLife || estimate > new_high;
  if (pids.size() < 2 || quick <= subject.share || !(is_new_excess || is_stale)) return estimate;
  Bytes exact = exact_ram_of(pids);
  // If a fork ends during the count, its share of the pages is counted twice. So count again.
  if (exact > new_high) exact = std::min(exact, exact_ram_of(pids));
  for (int again = 0; again < 2 && is_new_excess && exact > subject.share; ++again)
    exact = std::min(exact, exact_ram_of(pids));
  overcount = {quick - std::min(quick, exact), exact, pids.size(), now};
  return exact;
}

HostSampler::Sample HostSampler::sample_one(const Subject& subject) {
  const Attempt& attempt = *subject.job.attempt;
  const os::Cgroup cgroup(attempt.cgroup);
  Sample sample;
  std::optional<Bytes> counted;
  if (!attempt.cgroup.empty()) {
    sample.pids = cgroup.pids();
    std::erase(sample.pids, attempt.supervisor.pid);
    sample.cpu_time =
        Duration(os::figure_in(cgroup.read("cpu.stat"), "usage_usec").value_or(0) / 1000);
    counted = ram_in(cgroup);
  }
  std::vector<int> uncounted = counted ? std::vector<int>() : sample.pids;
  std::set<int> seen(sample.pids.begin(), sample.pids.end());
  for (const int pid : marks_.pids_with(attempt.mark)) {
    if (!seen.insert(pid).second || !os::is_marked(pid, {attempt.mark, subject.job.uid})) continue;
    sample.pids.push_back(pid);
    sample.cpu_time += os::cpu_time_of(pid);
    uncounted.push_back(pid);
  }
  sample.ram = counted.value_or(0) + ram_of(subject, uncounted);
  return sample;
}

std::vector<HostSampler::Sample> HostSampler::sample(const std::vector<Subject>& subjects) {
  // A process may be marked after it was first seen, so now and then all are searched again.
  constexpr Duration kSearchInterval = 5s;
  const Duration now = os::monotonic_time();
  const auto is_new = [this](const Subject& subject) {
    return subject.job.attempt->cgroup.empty() && !overcounts_.contains(subject.job.id);
  };
  if (now - searched_at_ >= kSearchInterval ||
      std::any_of(subjects.begin(), subjects.end(), is_new)) {
    marks_ = {};
    searched_at_ = now;
  }
  marks_.catch_up();

  std::vector<Sample> samples;
  std::map<JobId, size_t> positions;
  for (const Subject& subject : subjects) {
    positions[subject.job.id] = samples.size();
    samples.push_back(sample_one(subject));
  }
  std::erase_if(overcounts_, [&](const auto& entry) { return !positions.contains(entry.first); });
  // An inner job has a mark of its own, and a higher id than the job around it.
  for (auto inner = positions.rbegin(); inner != positions.rend(); ++inner) {
    const auto outer = positions.find(subjects[inner->second].job.parent);
    if (outer == positions.end() || !subjects[outer->second].job.attempt->cgroup.empty()) continue;
    const Sample& part = samples[inner->second];
    Sample& whole = samples[outer->second];
    whole.cpu_time += part.cpu_time;
    whole.ram += part.ram;
    whole.pids.insert(whole.pids.end(), part.pids.begin(), part.pids.end());
  }
  return samples;
}

}  // namespace gl::daemon
