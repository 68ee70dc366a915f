#include "daemon/ledger.h"

#include <malloc.h>

#include "daemon/log.h"
#include "os/clock.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr const char* kPromise = "promise";  // "job": "ID"

Failure cannot_write(const Error& cause) {
  return fail(Code::kStorage, "the daemon cannot write its database ({}); tell an admin",
              cause.message);
}

Failure cannot_read(const Error& cause) {
  return fail(Code::kStorage, "the daemon cannot read its database ({}); tell an admin",
              cause.message);
}

}  // namespace

// ---- Finding

LiveJob* Ledger::find(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

LiveJob* Ledger::find(const JobHandle& handle) {
  LiveJob* job = find(handle.id);
  return job != nullptr && job->serial == handle.serial ? job : nullptr;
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
  if (const auto pending = unsaved_.jobs.find(id); pending != unsaved_.jobs.end())
    return pending->second;
  auto stored = store_->find(id);
  if (!stored) return cannot_read(stored.error());
  if (auto& job = *stored) return std::move(*job);
  return fail(Code::kNotFound, "there is no job {}; 'gpu-lease status' lists the active ones", id);
}

Result<std::optional<Job>> Ledger::recall_by_key(UserId uid, const std::string& key) {
  auto stored = store_->find_by_key(uid, key);
  if (!stored) return cannot_read(stored.error());
  const std::optional<Job>& row = *stored;
  if (!row) return stored;
  auto current = recall(row->id);  // The row may lag behind.
  if (!current) return pass_on(current);
  return std::optional(std::move(*current));
}

Result<std::vector<Job>> Ledger::history(const store::HistoryFilter& filter) {
  (void)flush();
  auto jobs = store_->history(filter);
  if (!jobs) return cannot_read(jobs.error());
  return jobs;
}

// ---- Changing

size_t Ledger::bytes_of(const Job& job) {
  size_t bytes = job.spec->command.size() + job.spec->script.directory.size() +
                 job.spec->script.output.size() +
                 64 * (job.spec->conditions.after.size() + job.spec->conditions.after_any.size());
  for (const Strings* texts :
       {&job.spec->script.arguments, &job.spec->script.variables, &job.task.params,
        &job.spec->plan.params, &job.spec->gpus.within, &job.spec->gpus.ids}) {
    for (const std::string& text : *texts) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

Result<JobId> Ledger::new_id() {
  auto id = store_->new_id();
  if (!id) return cannot_write(id.error());
  return id;
}

LiveJob& Ledger::add(Job&& job) {
  const JobId id = job.id;
  // As from a loop that submits the same again and again.
  if (const auto last = jobs_.rbegin();
      last != jobs_.rend() && &*last->second.spec != &*job.spec && *last->second.spec == *job.spec)
    job.spec = last->second.spec;
  LiveJob& added = jobs_.try_emplace(jobs_.end(), id, loop_, std::move(job), ++serial_)->second;
  if (added.parent != 0) parents_and_children_.emplace(added.parent, id);
  if (added.has_client()) attended_.insert(id);
  if (added.has_client() && added.state == JobState::kQueued) lines_.set(added, true);
  if (added.state == JobState::kRunning && added.kind != JobKind::kSweep) running_.insert(id);
  if (contexts_.contains(added.context)) ++contexts_[added.context].jobs;
  if (added.state == JobState::kQueued && added.kind != JobKind::kSweep) ++loads_[added.uid].queued;
  loads_[added.uid].bytes += bytes_of(added);
  return added;
}

void Ledger::set_in_line(LiveJob& job, bool in_line) {
  lines_.set(job, in_line);
  if (in_line) {
    sidelined_.erase(job.id);
  } else {
    sidelined_.insert(job.id);
  }
}

void Ledger::save_promise() {
  const JobId id = lines_.machine().promised();
  if (std::exchange(saved_promise_, id) != id) save_fact_later(kPromise, "job", std::to_string(id));
}

void Ledger::mark_running(LiveJob& job) {
  job.state = JobState::kRunning;
  lines_.set(job, false);
  --loads_[job.uid].queued;
  running_.insert(job.id);
}

std::shared_ptr<const LiveJob> Ledger::remove(JobId id) {
  const auto node = std::make_shared<decltype(jobs_)::node_type>(jobs_.extract(id));
  LiveJob& job = node->mapped();
  parents_and_children_.erase({job.parent, id});
  lines_.set(job, false);
  sidelined_.erase(id);
  attended_.erase(id);
  if (running_.erase(id) == 0 && job.kind != JobKind::kSweep) --loads_[job.uid].queued;
  if (contexts_.contains(job.context) && --contexts_[job.context].jobs == 0)
    maybe_unused_.insert(job.context);

  loads_[job.uid].bytes -= bytes_of(job);
  return {node, &job};
}

void Ledger::forget(JobId id) {
  remove(id);
  unsaved_.jobs.erase(id);
}

Result<> Ledger::load() {
  const auto unreadable = [](const Error& cause) {
    return fail(Code::kStorage,
                "in private/state.db, {}; it is left as it is, so fix or restore it",
                cause.message);
  };
  auto contexts = store_->contexts();
  if (!contexts) return unreadable(contexts.error());
  for (auto& [id, context] : *contexts) keep_context(id, std::move(context));
  const auto read = store_->each_active_job([this](Job&& job) { add(std::move(job)); });
  if (!read) return unreadable(read.error());
  const auto promise = store_->facts(kPromise);
  if (!promise) return unreadable(promise.error());
  if (!promise->empty()) saved_promise_ = to_integer<JobId>(promise->begin()->second).value_or(0);
  if (find(saved_promise_) != nullptr) lines_.machine().restore_promise(saved_promise_);
  return flush();
}

// ---- Contexts

void Ledger::keep_context(int64_t id, store::StoredContext context) {
  const auto stored = std::make_shared<const store::StoredContext>(std::move(context));
  contexts_[id].stored = stored;
  context_ids_[stored->content] = id;
  loads_[stored->uid].bytes += stored->content.size();
  maybe_unused_.insert(id);
  last_context_ = id;
}

int64_t Ledger::share_context(store::StoredContext context) {
  if (const auto known = context_ids_.find(context.content); known != context_ids_.end())
    return known->second;
  keep_context(last_context_ + 1, std::move(context));
  unsaved_.contexts[last_context_] = contexts_[last_context_].stored;
  return last_context_;
}

Result<std::shared_ptr<const Context>> Ledger::context_of(const Job& job) {
  const auto found = contexts_.find(job.context);
  if (found == contexts_.end() || found->second.stored->uid != job.uid) {
    return fail(Code::kStorage, "its stored environment is missing; submit it again");
  }
  SharedContext& shared = found->second;
  if (shared.decoded) return shared.decoded;
  auto context = protocol::decode_record<Context>(shared.stored->content);
  if (!context) return pass_on(context);
  return shared.decoded = std::make_shared<const Context>(std::move(*context));
}

void Ledger::drop_unused_contexts() {
  for (const int64_t id : std::exchange(maybe_unused_, {})) {
    const SharedContext& context = contexts_.at(id);
    if (context.jobs > 0) continue;
    loads_[context.stored->uid].bytes -= context.stored->content.size();
    context_ids_.erase(context.stored->content);
    contexts_.erase(id);
    unsaved_.contexts[id] = nullptr;
    purge_is_due_ = true;
  }
}

void Ledger::purge_if_quiet() {
  if (!std::exchange(wrote_lately_, false) && std::exchange(purge_is_due_, false)) {
    store_->purge_log();
    ::malloc_trim(0);  // What a long queue took goes back too.
  }
  store_->pad_log();
}

// ---- Storing

Result<> Ledger::save(const Job& job) {
  on_save(job);
  unsaved_.jobs.insert_or_assign(job.id, job);
  return flush();
}

void Ledger::save_later(const Job& job) {
  on_save(job);
  unsaved_.jobs.insert_or_assign(job.id, job);
  flush_soon();
}

void Ledger::save_notice_later(int64_t id, std::optional<Notice> notice) {
  unsaved_.notices.insert_or_assign(id, notice);
  flush_soon();
}

void Ledger::save_fact_later(std::string topic, std::string subject,
                             std::optional<std::string> value) {
  unsaved_.facts.insert_or_assign({std::move(topic), std::move(subject)}, std::move(value));
  flush_soon();
}

Tally& Ledger::tally(const TallyKey& key) {
  flush_soon();
  return unsaved_.tallies[key];
}

void Ledger::flush_soon() { flush_within(20ms); }

void Ledger::flush_within(Duration delay) {
  const Duration due = os::monotonic_time() + delay;
  if (flush_.is_set() && (last_error_ || flush_due_ <= due)) return;
  flush_due_ = due;
  flush_.after(delay, [this] { (void)flush(); });
}

Result<> Ledger::flush() {
  for (Callback& callback : std::exchange(after_flush_, {})) loop_.post(std::move(callback));
  drop_unused_contexts();
  if (unsaved_.size() == 0) return {};
  wrote_lately_ = true;
  const auto saved = store_->save(unsaved_);
  if (saved) {
    unsaved_ = {};
    if (std::exchange(last_error_, std::nullopt)) log("the database can be written again");
    return {};
  }
  if (!last_error_) log("cannot write the database: {}", saved.error().message);
  last_error_ = cannot_write(saved.error()).value();
  flush_.after(1s, [this] { (void)flush(); });
  return Failure(*last_error_);
}

void Ledger::once_stored(const Callback& callback) {
  if (!last_error_) return callback();
  after_flush([this, callback] { once_stored(callback); });
}

void Ledger::sync(std::function<void(const Result<>&)> callback) {
  if (const auto flushed = flush(); !flushed) {
    return loop_.post([callback = std::move(callback), flushed] { callback(flushed); });
  }
  // The callback is moved on, so that whatever it holds is released on the loop.
  store_->sync([this, callback = std::move(callback)](const Result<>& synced) mutable {
    loop_.post([callback = std::move(callback),
                result = synced ? synced : cannot_write(synced.error())] { callback(result); });
  });
}

Result<> Ledger::close() {
  save_promise();
  if (auto flushed = flush(); !flushed) return flushed;
  return store_->close();
}

}  // namespace gl::daemon
