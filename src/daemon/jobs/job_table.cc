#include "daemon/jobs/job_table.h"

namespace gl::daemon {
namespace {

void set_member(JobTable::Index& index, const Job& job, bool was_member, bool is_member) {
  if (is_member && !was_member) index.emplace_hint(index.end(), job.id, &job);
  if (was_member && !is_member) index.erase(job.id);
}

}  // namespace

size_t size_in_memory(const Spec& spec, const Task& task) {
  size_t bytes = size_in_memory(spec);
  for (const std::string& param : task.params) bytes += sizeof(std::string) + param.size();
  return bytes;
}

const Job* JobTable::find(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

std::vector<const Job*> JobTable::inner_jobs(JobId outer) const {
  std::vector<const Job*> inner;
  for (auto pair = outer_and_inner_.lower_bound({outer, 0});
       pair != outer_and_inner_.end() && pair->first == outer; ++pair) {
    inner.push_back(&at(pair->second));
  }
  return inner;
}

std::vector<const Job*> JobTable::leases_on(const Gpu& gpu, JobId outer) const {
  std::vector<const Job*> found;
  for (const auto& [id, job] : leased_) {
    if (job->parent == outer && job->has_gpu(gpu.names.uuid)) found.push_back(job);
  }
  return found;
}

JobTable::Load JobTable::load_of(UserId uid) const {
  const auto found = loads_.find(uid);
  return found == loads_.end() ? Load() : found->second;
}

const Job& JobTable::add(Job job) {
  // Jobs from a loop that submits the same request again and again share one spec.
  if (const auto last = jobs_.rbegin();
      last != jobs_.rend() && &*last->second.spec != &*job.spec && *last->second.spec == *job.spec)
    job.spec = last->second.spec;
  const JobId id = job.id;
  const Job& added = jobs_.try_emplace(jobs_.end(), id, std::move(job))->second;
  if (added.parent != 0 && (added.rules().has_client || added.has_lease()))
    outer_and_inner_.emplace(added.parent, id);
  set_member(leased_, added, false, added.has_lease());
  set_member(blocked_, added, false, added.is<Blocked>());
  set_member(with_clients_, added, false, added.rules().has_client);
  set_member(bookings_, added, false, added.is_booking());
  Load& load = loads_[added.uid];
  load.queued += added.is_queued() ? 1 : 0;
  load.bytes += size_in_memory(*added.spec, added.task);
  return added;
}

std::pair<Job, Effects> JobTable::apply(JobId id, const Event& event, const StepContext& context) {
  Job& job = jobs_.at(id);
  const auto [had_lease, was_blocked, was_queued] =
      std::tuple(job.has_lease(), job.is<Blocked>(), job.is_queued());
  const Shared<Spec> earlier_spec = job.spec;
  Effects effects = step(job, event, context);

  set_member(leased_, job, had_lease, job.has_lease());
  set_member(blocked_, job, was_blocked, job.is<Blocked>());
  if (job.parent != 0 && job.has_lease()) outer_and_inner_.emplace(job.parent, id);
  if (job.parent != 0 && job.is<Blocked>()) outer_and_inner_.erase({job.parent, id});
  Load& load = loads_[job.uid];
  load.queued = load.queued + (job.is_queued() ? 1 : 0) - (was_queued ? 1 : 0);
  if (&*job.spec != &*earlier_spec)
    load.bytes = load.bytes + size_in_memory(*job.spec) - size_in_memory(*earlier_spec);
  if (!job.has_ended()) return {job, std::move(effects)};
  load.bytes -= size_in_memory(*job.spec, job.task);
  with_clients_.erase(id);
  bookings_.erase(id);
  outer_and_inner_.erase({job.parent, id});
  return {std::move(jobs_.extract(id).mapped()), std::move(effects)};
}

}  // namespace gl::daemon
