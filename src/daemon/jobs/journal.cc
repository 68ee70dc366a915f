#include "daemon/jobs/journal.h"

#include "daemon/runtime/log.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWriteDelay = 20ms;

Failure cannot_write(const Error& cause) {
  return fail(Code::kStorage, "the daemon cannot write its database ({}); tell an admin",
              cause.message);
}

Failure no_such_job(JobId id) {
  return fail(Code::kNotFound, "there is no job {}; 'gpu-lease status' lists the active ones", id);
}

}  // namespace

Failure cannot_read(const Error& cause) {
  return fail(Code::kStorage, "the daemon cannot read its database ({}); tell an admin",
              cause.message);
}

// ---- Gathering

void Journal::put(const Job& job) {
  constexpr size_t kBytesPerRow = 1024;
  if (unwritten_.jobs.insert_or_assign(job.id, job).second)
    unwritten_bytes_ += kBytesPerRow + size_in_memory(*job.spec) - size_of_lines(job.spec->plan) -
                        job.spec->script.batch.text.size();
  write_within(kWriteDelay);
}

void Journal::put(JobId job, const PastAttempt& attempt) {
  unwritten_.attempts.emplace_back(job, attempt);
  write_within(kWriteDelay);
}

void Journal::put(JobId job, const UseSeries& series) {
  unwritten_.use_series[job] = series;
  write_within(kWriteDelay);
}

void Journal::put_context(int64_t id, std::shared_ptr<const store::StoredContext> context) {
  unwritten_.contexts[id] = std::move(context);
  write_within(kWriteDelay);
}

void Journal::put_notice(int64_t id, std::optional<Notice> notice) {
  unwritten_.notices.insert_or_assign(id, std::move(notice));
  write_within(kWriteDelay);
}

void Journal::add_tally(const TallyKey& key, const Tally& more) {
  Tally& sum = unwritten_.tallies[key];
  sum = {sum.held_ms + more.held_ms, sum.busy_ms + more.busy_ms, sum.jobs + more.jobs,
         sum.failures + more.failures, sum.wait_ms + more.wait_ms};
  write_within(kWriteDelay);
}

void Journal::set_fact(const char* topic, std::string subject, std::optional<std::string> value) {
  unwritten_.facts.insert_or_assign({topic, std::move(subject)}, std::move(value));
  write_within(kWriteDelay);
}

// ---- Writing

bool Journal::is_long() const { return unwritten_bytes_ >= size_t{48} * 1024 && !last_error_; }

void Journal::write_within(Duration delay) {
  const Duration due = clock_.now().steady + delay;
  if (timer_.is_set() && (last_error_ || write_due_ <= due)) return;
  write_due_ = due;
  timer_.after(delay, [this] { (void)write(); });
}

Result<> Journal::write() {
  for (Callback& callback : std::exchange(after_write_, {})) clock_.post(std::move(callback));
  if (unwritten_.size() == 0) {
    last_error_.reset();  // What could not be written has been taken back.
    return {};
  }
  const auto saved = store_.save(unwritten_);
  if (saved) {
    unwritten_ = {};
    unwritten_bytes_ = 0;
    if (std::exchange(last_error_, std::nullopt)) log("the database can be written again");
    return {};
  }
  if (!last_error_) log("cannot write the database: {}", saved.error().message);
  last_error_ = cannot_write(saved.error()).value();
  write_due_ = clock_.now().steady + 1s;
  timer_.after(1s, [this] { (void)write(); });
  return Failure(*last_error_);
}

void Journal::once_written(const Callback& callback) {
  if (!last_error_) return callback();
  after_write([this, callback] { once_written(callback); });
}

// The callback is moved on, so that whatever it holds is released on the loop.
store::Store::Done Journal::on_loop(Done done) {
  return [this, done = std::move(done)](const Result<>& synced) mutable {
    clock_.post([done = std::move(done), result = synced ? synced : cannot_write(synced.error())] {
      done(result);
    });
  };
}

void Journal::sync(Done done) {
  awaiting_sync_.push_back(std::move(done));
  sync_for_all();
}

void Journal::sync_within(Duration delay, Done done) {
  awaiting_sync_.push_back(std::move(done));
  if (!sync_timer_.is_set()) sync_timer_.after(delay, [this] { sync_for_all(); });
}

void Journal::sync_for_all() {
  sync_timer_.cancel();
  Done done = [group = std::exchange(awaiting_sync_, {})](const Result<>& synced) {
    for (const Done& one : group) one(synced);
  };
  if (const auto written = write(); !written)
    return clock_.post([done = std::move(done), written] { done(written); });
  store_.sync(on_loop(std::move(done)));
}

// ---- Ids

void Journal::when_ids_ready(size_t count, Done done) {
  if (store_.has_ids(count)) return done({});
  store_.reserve_ids(count,
                     on_loop([this, count, done = std::move(done)](const Result<>& reserved) {
                       if (!reserved) return done(reserved);
                       when_ids_ready(count, done);  // Others may have taken them meanwhile.
                     }));
}

Result<JobId> Journal::take_ids(size_t count) {
  if (const auto first = store_.take_ids(count)) return *first;
  return fail(Code::kBusy, "the daemon's disk is behind, so it has no job id to give; try again");
}

// ---- Reading

const Job* Journal::find_in_memory(JobId id) const {
  if (const Job* active = table_.find(id)) return active;
  const auto unwritten = unwritten_.jobs.find(id);
  return unwritten == unwritten_.jobs.end() ? nullptr : &unwritten->second;
}

Result<Job> Journal::recall(JobId id) const {
  if (const Job* job = find_in_memory(id)) return *job;
  auto stored = store_.find(id);
  if (!stored) return cannot_read(stored.error());
  if (auto& job = *stored) return std::move(*job);
  return no_such_job(id);
}

Result<JobState> Journal::state_of(JobId id) const {
  if (const Job* job = find_in_memory(id)) return job->state();
  const auto stored = store_.state_of(id);
  if (!stored) return cannot_read(stored.error());
  if (const auto& state = *stored) return *state;
  return no_such_job(id);
}

Result<std::optional<Job>> Journal::recall_by_key(UserId uid, const std::string& key) const {
  auto stored = store_.find_by_key(uid, key);
  if (!stored) return cannot_read(stored.error());
  const std::optional<Job>& row = *stored;
  const Job* newer = row ? find_in_memory(row->id) : nullptr;
  return newer != nullptr ? std::optional(*newer) : row;
}

Result<std::vector<PastAttempt>> Journal::attempts_of(JobId id) const {
  auto attempts = store_.attempts_of(id);
  if (!attempts) return cannot_read(attempts.error());
  for (const auto& [job, attempt] : unwritten_.attempts) {
    if (job == id) attempts->push_back(attempt);
  }
  return attempts;
}

}  // namespace gl::daemon
