#pragma once

#include "daemon/jobs/job_table.h"
#include "daemon/runtime/clock.h"
#include "protocol/codec.h"
#include "store/store.h"

namespace gl::daemon {

/// The way to disk. Changes gather here and are written together, all or none. If a write fails
/// they are kept, and tried again.
class Journal {
 public:
  using Done = std::function<void(const Result<>&)>;

  Journal(Clock& clock, store::Store& store, const JobTable& table)
      : clock_(clock), store_(store), table_(table), timer_(clock), sync_timer_(clock) {}

  // Each of these goes with the next write, which is within 20 ms. An empty value deletes.
  void put(const Job& job);
  void put(JobId job, const PastAttempt& attempt);
  void put(JobId job, const UseSeries& series);
  void put_context(int64_t id, std::shared_ptr<const store::StoredContext> context);
  void put_notice(int64_t id, std::optional<Notice> notice);
  void add_tally(const TallyKey& key, const Tally& more);
  template <typename Fact>
  void put_fact(const std::string& subject, const Fact& fact) {
    set_fact(Fact::kTopic, subject, protocol::encode_record(fact));
  }
  template <typename Fact>
  void erase_fact(const std::string& subject) {
    set_fact(Fact::kTopic, subject, std::nullopt);
  }
  /// Takes back a new job that could not be written.
  void forget(JobId id) { unwritten_.jobs.erase(id); }

  /// Afterwards the changes survive a crash of the daemon.
  Result<> write();
  void write_within(Duration delay);
  /// Whether so much has gathered that more would make the write hold up the loop.
  [[nodiscard]] bool is_long() const;
  /// Writes, and calls back from the loop when that would survive a power cut.
  void sync(Done done);
  /// The same, but it waits up to `delay` for another caller's sync, so that one serves both.
  void sync_within(Duration delay, Done done);

  /// Calls back, from the loop, once the next write has been tried.
  void after_write(Callback callback) { after_write_.push_back(std::move(callback)); }
  [[nodiscard]] bool is_write_awaited() const { return !after_write_.empty(); }
  /// Calls back at once if the last write worked, and otherwise when one has.
  void once_written(const Callback& callback);
  /// Why the last write failed, if it did.
  [[nodiscard]] const std::optional<Error>& last_error() const { return last_error_; }

  /// Calls back when `take_ids` will work, which is nearly always at once.
  void when_ids_ready(size_t count, Done done);
  /// The first of `count` ids in a row.
  Result<JobId> take_ids(size_t count);

  // These know of active jobs and ended ones, whether or not they have been written.
  [[nodiscard]] Result<Job> recall(JobId id) const;
  [[nodiscard]] Result<JobState> state_of(JobId id) const;
  [[nodiscard]] Result<std::optional<Job>> recall_by_key(UserId uid, const std::string& key) const;
  [[nodiscard]] Result<std::vector<PastAttempt>> attempts_of(JobId id) const;

 private:
  void set_fact(const char* topic, std::string subject, std::optional<std::string> value);
  void sync_for_all();
  [[nodiscard]] const Job* find_in_memory(JobId id) const;
  [[nodiscard]] store::Store::Done on_loop(Done done);

  Clock& clock_;
  store::Store& store_;
  const JobTable& table_;
  store::Batch unwritten_;
  size_t unwritten_bytes_ = 0;
  std::vector<Callback> after_write_;
  Timer timer_;
  Duration write_due_{};
  std::vector<Done> awaiting_sync_;
  Timer sync_timer_;
  std::optional<Error> last_error_;
};

/// The stored facts of one topic, by subject.
template <typename Fact>
Result<std::map<std::string, Fact>> load_facts(store::Store& store) {
  const auto stored = store.facts(Fact::kTopic);
  if (!stored) return pass_on(stored);
  std::map<std::string, Fact> facts;
  for (const auto& [subject, value] : *stored) {
    auto fact = protocol::decode_record<Fact>(value);
    if (!fact)
      return fail(Code::kStorage, "the {} of {} is damaged", Fact::kTopic, quoted_value(subject));
    facts[subject] = std::move(*fact);
  }
  return facts;
}

Failure cannot_read(const Error& cause);

}  // namespace gl::daemon
