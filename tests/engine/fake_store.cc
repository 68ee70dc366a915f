#include "fake_store.h"

#include "model/facts.h"
#include "store/stored_status.h"

namespace gl::simulation {
namespace {

/// Without what has no column.
Job as_read_back(Job job) {
  job.status = store::status_from(store::stored_status_of(job), job);
  job.attempt.edit().is_supervised = false;
  job.first_reading = 0;
  job.failed_starts = 0;
  return job;
}

void add_batch(store::Batch& all, const store::Batch& batch) {
  for (const auto& [id, job] : batch.jobs) all.jobs[id] = job;
  all.attempts.insert(all.attempts.end(), batch.attempts.begin(), batch.attempts.end());
  for (const auto& [id, context] : batch.contexts) all.contexts[id] = context;
  for (const auto& [key, value] : batch.facts) all.facts[key] = value;
}

}  // namespace

void FakeStore::reopen() {
  for (const auto& [id, job] : written_.jobs)
    next_id_ = std::max(next_id_, id + job.sweep->tasks + 1);
}

void FakeStore::cut_power() {
  unsynced_.resize(timeline_.between(0, std::ssize(unsynced_)));
  for (const store::Batch& batch : std::exchange(unsynced_, {})) add_batch(synced_, batch);
  synced_.facts[{Reboot::kTopic, Reboot::kSubject}] = "{}";
  written_ = synced_;
  next_id_ = id_ceiling_;
}

Result<> FakeStore::save(const store::Batch& batch) {
  if (!timeline_.daemon_acts()) return {};
  if (is_full_) return fail(Code::kStorage, "the disk is full");
  store::Batch& rows = unsynced_.emplace_back(batch);
  for (auto& [id, job] : rows.jobs) job = as_read_back(std::move(job));
  add_batch(written_, rows);
  return {};
}

void FakeStore::sync(Done done) {
  const size_t wanted = batches_synced_ + unsynced_.size();
  timeline_.for_daemon(timeline_.latency(), [this, wanted, done = std::move(done)] {
    if (is_full_) return done(fail(Code::kStorage, "the disk is full"));
    for (; batches_synced_ < wanted; ++batches_synced_) {
      add_batch(synced_, unsynced_.front());
      unsynced_.pop_front();
    }
    done({});
  });
}

bool FakeStore::has_ids(size_t count) const {
  return next_id_ + static_cast<JobId>(count) <= id_ceiling_;
}

std::optional<JobId> FakeStore::take_ids(size_t count) {
  if (!has_ids(count)) return std::nullopt;
  return std::exchange(next_id_, next_id_ + static_cast<JobId>(count));
}

void FakeStore::reserve_ids(size_t count, Done done) {
  constexpr JobId kBlock = 20;
  sync([this, count, done = std::move(done)](const Result<>& synced) {
    if (synced) id_ceiling_ = std::max(id_ceiling_, next_id_ + static_cast<JobId>(count) + kBlock);
    done(synced);
  });
}

Result<std::optional<Job>> FakeStore::find(JobId id) {
  const auto row = written_.jobs.find(id);
  return row == written_.jobs.end() ? std::nullopt : std::optional(row->second);
}

Result<std::optional<JobState>> FakeStore::state_of(JobId id) {
  const auto row = written_.jobs.find(id);
  return row == written_.jobs.end() ? std::nullopt : std::optional(row->second.state());
}

Result<std::optional<Job>> FakeStore::find_by_key(UserId uid, const std::string& key) {
  for (const auto& [id, job] : written_.jobs) {
    if (job.uid == uid && job.spec->key == key && job.kind != JobKind::kForeground) return job;
  }
  return std::nullopt;
}

Result<std::vector<PastAttempt>> FakeStore::attempts_of(JobId id) {
  std::vector<PastAttempt> own;
  for (const auto& [job, attempt] : written_.attempts) {
    if (job == id) own.push_back(attempt);
  }
  return own;
}

Result<> FakeStore::each_active_job(const std::function<void(Job&&)>& take) {
  for (const auto& [id, job] : written_.jobs) {
    if (!job.has_ended()) take(Job(job));
  }
  return {};
}

Result<std::set<JobId>> FakeStore::stored_ids(JobId first, JobId last) {
  std::set<JobId> ids;
  for (JobId id = first; id <= last; ++id) {
    if (written_.jobs.contains(id)) ids.insert(id);
  }
  return ids;
}

Result<std::map<int64_t, store::StoredContext>> FakeStore::contexts() {
  std::map<int64_t, store::StoredContext> all;
  for (const auto& [id, context] : written_.contexts) {
    if (context) all[id] = *context;
  }
  return all;
}

Result<std::map<std::string, std::string>> FakeStore::facts(std::string_view topic) {
  std::map<std::string, std::string> all;
  for (const auto& [key, value] : written_.facts) {
    if (key.first == topic && value) all[key.second] = *value;
  }
  return all;
}

}  // namespace gl::simulation
