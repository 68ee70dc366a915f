#include "daemon/ledger.h"

#include "daemon/log.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

Failure cannot_write(const Error& cause) {
  return fail(Code::kStorage, "the daemon cannot write its database ({}); tell an admin",
              cause.message);
}

}  // namespace

LiveJob* Ledger::find(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

std::vector<JobId> Ledger::children_of(JobId id) {
  std::vector<JobId> children;
  for (auto pair = parents_and_children_.lower_bound({id, 0});
       pair != parents_and_children_.end() && pair->first == id; ++pair) {
    children.push_back(pair->second);
  }
  return children;
}

Result<Job> Ledger::recall(JobId id) {
  if (const Job* live = find(id)) return *live;
  if (const auto pending = unsaved_.find(id); pending != unsaved_.end()) return pending->second;
  auto stored = store_->find(id);
  if (!stored) return fail(Code::kStorage, "cannot read job {}: {}", id, stored.error().message);
  if (auto& job = *stored) return std::move(*job);
  return fail(Code::kNotFound, "there is no job {}; 'gpu-lease status' lists the active ones", id);
}

Result<JobId> Ledger::new_id() {
  auto id = store_->new_id();
  if (!id) return cannot_write(id.error());
  return id;
}

LiveJob& Ledger::add(Job&& job) {
  const JobId id = job.id;
  if (job.parent != 0) parents_and_children_.emplace(job.parent, id);
  return jobs_.try_emplace(id, loop_, std::move(job)).first->second;
}

Result<> Ledger::load() {
  auto active = store_->active_jobs();
  if (!active)
    return fail(Code::kStorage, "cannot read the stored jobs: {}", active.error().message);
  for (Job& job : *active) add(std::move(job));
  return {};
}

Result<> Ledger::save(const Job& job) {
  unsaved_.insert_or_assign(job.id, job);
  return flush();
}

void Ledger::save_later(const Job& job) {
  unsaved_.insert_or_assign(job.id, job);
  if (!flush_.is_set()) flush_.after(20ms, [this] { (void)flush(); });
}

std::shared_ptr<const LiveJob> Ledger::remove(JobId id) {
  parents_and_children_.erase({jobs_.at(id).parent, id});
  const auto node = std::make_shared<decltype(jobs_)::node_type>(jobs_.extract(id));
  return {node, &node->mapped()};
}

Result<> Ledger::close() {
  if (auto flushed = flush(); !flushed) return flushed;
  return store_->close();
}

Result<> Ledger::flush() {
  for (Callback& callback : std::exchange(after_flush_, {})) loop_.post(std::move(callback));
  if (unsaved_.empty()) return {};
  std::vector<const Job*> jobs;
  jobs.reserve(unsaved_.size());
  for (const auto& [id, job] : unsaved_) jobs.push_back(&job);
  const auto saved = store_->save(jobs);
  if (saved) {
    unsaved_.clear();
    if (std::exchange(failing_, false)) log("the database can be written again");
    return {};
  }
  if (!std::exchange(failing_, true)) log("cannot write the database: {}", saved.error().message);
  flush_.after(1s, [this] { (void)flush(); });
  return cannot_write(saved.error());
}

}  // namespace gl::daemon
