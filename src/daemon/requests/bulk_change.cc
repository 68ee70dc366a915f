#include "daemon/requests/bulk_change.h"

#include <algorithm>
#include <numeric>

namespace gl::daemon {
namespace {

/// One request, from its first slice to its answer.
class BulkChanger : public std::enable_shared_from_this<BulkChanger> {
 public:
  BulkChanger(const Changing& with, Call call, BulkChange change)
      : with_(with),
        call_(std::move(call)),
        change_(std::move(change)),
        order_(change_.ids.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    const auto by_id = [this](size_t a, size_t b) { return change_.ids[a] < change_.ids[b]; };
    if (!std::is_sorted(order_.begin(), order_.end(), by_id))
      std::stable_sort(order_.begin(), order_.end(), by_id);
    reply_.jobs.resize(order_.size());
  }

  void start() {
    call_.client->defer();
    is_admin_ = call_.is_admin();
    const bool is_for_anyone = is_admin_ && change_.any_user;
    kept_back_ = with_.scheduler.keep_back([this, is_for_anyone](const Job& job) {
      return (job.uid == call_.uid() || is_for_anyone) &&
             (is_named(job.id) || (job.sweep_id != 0 && is_named(job.sweep_id)));
    });
    const auto next_step = [self = shared_from_this()] { return self->step(); };
    if (!change_.waits_its_turn) return with_.slicer.run(next_step);
    with_.turns.add(is_for_anyone ? std::nullopt : std::optional(call_.uid()), next_step);
  }

 private:
  [[nodiscard]] bool is_named(JobId id) const {
    const auto found = std::partition_point(order_.begin(), order_.end(),
                                            [&](size_t i) { return change_.ids[i] < id; });
    return found != order_.end() && change_.ids[*found] == id;
  }

  Result<> check_right(const Job& job) const {
    if (job.uid == call_.uid()) return {};
    const std::string& owner = with_.users.name(job.uid);
    if (!is_admin_)
      return fail(Code::kDenied, "job {} belongs to {}; ask them, or an admin", job.id, owner);
    if (!change_.any_user) {
      return fail(Code::kDenied, "job {} belongs to {}; add --any-user if you mean it", job.id,
                  owner);
    }
    return {};
  }

  /// Deals with one job or one task.
  bool step() {
    if (tasks_done_ < tasks_) {
      ++tasks_done_;
      apply(current_->id + (change_.is_newest_first ? tasks_ + 1 - tasks_done_ : tasks_done_));
    } else if (named_done_ < order_.size()) {
      ++named_done_;
      take(order_[change_.is_newest_first ? order_.size() - named_done_ : named_done_ - 1]);
    } else {
      finish();
      return false;
    }
    return true;
  }

  void take(size_t position) {
    const JobId id = change_.ids[position];
    const protocol::JobOutcome* last = std::exchange(current_, &reply_.jobs[position]);
    // A sweep that is named again and again would take long.
    if (last != nullptr && last->id == id) return (void)(*current_ = *last);
    current_->id = id;
    const auto job = with_.journal.recall(id);
    auto allowed = job ? check_right(*job) : pass_on(job);
    if (allowed) allowed = change_.check(*job);
    if (!allowed) current_->error = allowed.error();
    if (!job) return;
    if (allowed && !job->has_ended()) {
      apply(id);
      tasks_ = job->sweep->tasks;
      tasks_done_ = 0;
    }
    current_->state = with_.journal.state_of(id).value_or(job->state());
    current_->time_limit = job->terms.time_limit;
  }

  void apply(JobId id) {
    const Job* job = with_.table.find(id);
    if (job == nullptr) return;
    const auto applied = change_.apply(*job);
    if (!applied && !current_->error) current_->error = applied.error();
  }

  void finish() {
    kept_back_.reset();
    with_.scheduler.save_promise();
    if (change_.may_break_bookings) reply_.warnings = with_.scheduler.bookings_at_risk();
    if (change_.notes) reply_.notes = change_.notes();
    with_.journal.sync([this, self = shared_from_this()](const Result<>& synced) {
      if (!synced) reply_.warnings.push_back(kInForceButUnstored + synced.error().message);
      with_.readings.when_fresh(*call_.client, [this, self](const protocol::Freshness& freshness) {
        reply_.freshness = freshness;
        with_.slicer.run(Slicer::counting(
            reply_.jobs.size(), [self](size_t i) { self->update(self->reply_.jobs[i]); },
            [self] { self->answer(); }));
      });
    });
  }

  void update(protocol::JobOutcome& outcome) const {
    if (outcome.state != JobState::kQueued && outcome.state != JobState::kRunning) return;
    if (const auto job = with_.journal.recall(outcome.id)) {
      outcome.state = job->state();
      outcome.time_limit = job->terms.time_limit;
    }
  }

  void answer() {
    constexpr size_t kMostEncodedOnLoop = 1000;
    if (reply_.jobs.size() <= kMostEncodedOnLoop) return call_.reply(reply_);
    with_.off_loop.run(
        *call_.client,
        [self = shared_from_this()] {
          return protocol::encode_reply(std::exchange(self->reply_, {}));
        },
        [client = call_.client](std::string line) { client->reply(std::move(line)); });
  }

  const Changing& with_;
  Call call_;
  BulkChange change_;
  std::vector<size_t> order_;  ///< The positions in `change_.ids`, by id.
  protocol::Outcomes reply_;
  bool is_admin_ = false;
  Registration kept_back_;

  size_t named_done_ = 0;
  protocol::JobOutcome* current_ = nullptr;
  int tasks_ = 0;
  int tasks_done_ = 0;
};

}  // namespace

Result<> change_each(const Changing& with, const Call& call, BulkChange change) {
  const size_t most = std::max<size_t>(100'000, with.table.all().size());
  if (change.ids.size() > most)
    return fail(Code::kUsage, "a request may name {} jobs; send the rest in another", most);
  with.engine.take_in_all_tasks();
  std::make_shared<BulkChanger>(with, call, std::move(change))->start();
  return {};
}

Result<> check_active(const Job& job) {
  if (!job.has_ended()) return {};
  return fail(Code::kUsage, "job {} has already ended ({}); 'gpuq rerun {}' submits it again",
              job.id, name_of(job.state()), job.id);
}

Result<> check_running(const Job& job) {
  if (!job.is_queued()) return check_active(job);
  return fail(Code::kUsage, "job {0} has not started; 'gpuq why {0}' says what it waits for",
              job.id);
}

}  // namespace gl::daemon
