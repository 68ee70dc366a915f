#include "daemon/requests/rerun.h"
#include "daemon/runtime/log.h"
#include "store/history.h"

namespace gl::daemon {
namespace {

/// One `rerun --failed`, in slices. It revives groups, each a job or a sweep: first the group that
/// was named, and then each group that its failure had cancelled. All members of a group are
/// checked before any is revived.
class FailedRerun : public std::enable_shared_from_this<FailedRerun> {
 public:
  FailedRerun(const Submitting& with, Call call, protocol::RerunFailedRequest request,
              const Context& context, std::vector<JobId> dependents)
      : with_(with),
        call_(std::move(call)),
        request_(std::move(request)),
        context_{call_.uid(), protocol::encode_record(context)},
        groups_(std::move(dependents)),
        reply_{.id = request_.job} {
    groups_.insert(groups_.begin(), request_.job);
  }

  bool step() {
    const Result<> done = (this->*stage_)();
    if (!done && is_named()) {
      call_.refuse_if_failed(done);
      return false;
    }
    if (!done) {
      warn(formatted("job {} stays cancelled: {}", groups_[group_], done.error().message));
      next_group();
    }
    if (group_ < groups_.size()) return true;
    with_.journal.sync([self = shared_from_this()](const Result<>& synced) {
      if (!synced) self->warn(kInForceButUnstored + synced.error().message);
      self->call_.reply(self->reply_);
    });
    return false;
  }

 private:
  [[nodiscard]] bool is_named() const { return group_ == 0; }

  void warn(const std::string& text) {
    constexpr size_t kMostWarnings = 20;
    if (reply_.warnings.size() < kMostWarnings) reply_.warnings.push_back(text);
  }

  void next_group() {
    ++group_;
    stage_ = &FailedRerun::begin_group;
  }

  Result<> begin_group() {
    auto job = with_.journal.recall(groups_[group_]);
    if (!job) return pass_on(job);
    head_ = std::move(*job);
    members_.clear();
    bytes_ = context_.content.size();
    next_ = 0;
    reviser_.emplace(with_.admission, call_.config, is_named() ? request_.change : RequestChange());
    stage_ = &FailedRerun::gather_member;
    return {};
  }

  Result<> gather_member() {
    const JobId id = head_.id + (head_.is_sweep() ? 1 : 0) + static_cast<JobId>(next_);
    if (id > head_.id + head_.sweep->tasks) return end_gathering();
    ++next_;
    // A task that has expired from the history has no state.
    if (!is_unsuccessful(with_.journal.state_of(id).value_or(JobState::kSucceeded))) return {};
    auto job = with_.journal.recall(id);
    if (!job) return pass_on(job);
    if (!is_named() && !was_cancelled_by_dependency(*job)) return {};
    leave_ended_reservation(with_, *job);
    job->spec.edit().python = request_.submitter.python;
    job = reviser_->revise(std::move(*job));
    if (!job) return pass_on(job);
    job->has_own_spec = head_.is_sweep();
    bytes_ += size_in_memory(*job->spec, job->task);
    members_.push_back(std::move(*job));
    return {};
  }

  Result<> end_gathering() {
    next_ = 0;
    stage_ = &FailedRerun::check_dependency;
    if (!members_.empty()) return {};
    if (!is_named()) {
      next_group();
      return {};
    }
    if (head_.is_sweep())
      return fail(Code::kUsage, "no task of sweep {} has failed; 'gpuq show {}' has its progress",
                  head_.id, head_.id);
    return fail(Code::kUsage, "job {} has not failed ({}); leave out --failed for a copy of it",
                head_.id, name_of(head_.state()));
  }

  Result<> check_dependency() {
    const std::vector<JobId>& after = head_.spec->conditions.after;
    if (next_ == after.size()) return end_checks();
    const JobId id = after[next_++];
    const JobState state = with_.journal.state_of(id).value_or(JobState::kSucceeded);
    if (!is_unsuccessful(state)) return {};
    return fail(
        Code::kUsage,
        "job {} needs job {}, which did not succeed ({}); 'gpuq rerun --failed {}' runs both",
        head_.id, id, name_of(state), id);
  }

  Result<> end_checks() {
    auto fits = with_.admission.check_queue_limit(head_.uid, members_.size());
    if (fits) fits = check_room(with_, head_.uid, bytes_);
    if (!fits) return fits;
    for (const std::string& text : python_warnings(head_, request_.submitter.python)) warn(text);
    if (is_named()) {
      for (const Job& member : members_) reply_.rerun.push_back(member.id);
      log("uid {} reruns {} of job {}", head_.uid, counted(members_.size(), "job"), head_.id);
    } else {
      reply_.revived.push_back(head_.id);
    }
    revival_ = {with_.engine.latest_job(), with_.clock.now().wall};
    stage_ = &FailedRerun::revive_member;
    return {};
  }

  // The last first, so that the sweep's record of its first failure holds until that is revived.
  Result<> revive_member() {
    Job job = std::move(members_.back());
    members_.pop_back();
    const Job* active_sweep = with_.table.find(job.sweep_id);
    std::optional<Job> sweep;
    if (head_.is_sweep() && active_sweep == nullptr) {
      auto ended = with_.journal.recall(head_.id);
      if (!ended) return pass_on(ended);
      sweep = std::move(*ended);
      leave_ended_reservation(with_, *sweep);
      if (is_named()) sweep->terms.held = false;
      if (const auto& snapshot = request_.change.snapshot; snapshot && is_named())
        sweep->spec.edit().script.snapshot = *snapshot;
    }
    job.context = with_.environments.share(context_);
    if (sweep) sweep->context = job.context;
    if (is_named()) job.terms.held = active_sweep != nullptr && active_sweep->terms.held;
    job.first_reading = with_.gpus.next_reading();
    with_.engine.revive(std::move(job), std::move(sweep), revival_);
    if (!members_.empty()) return {};
    with_.gate.readmit(head_.id);
    next_group();
    return {};
  }

  const Submitting& with_;
  Call call_;
  protocol::RerunFailedRequest request_;
  store::StoredContext context_;
  std::vector<JobId> groups_;
  protocol::RerunFailedReply reply_;
  size_t group_ = 0;
  Result<> (FailedRerun::*stage_)() = &FailedRerun::begin_group;

  // Of the group whose turn it is.
  Job head_;
  std::optional<Reviser> reviser_;
  std::vector<Job> members_;
  size_t bytes_ = 0;
  size_t next_ = 0;
  event::Revived revival_;
};

Result<> begin_rerun(const Submitting& with, const Call& call,
                     const protocol::RerunFailedRequest& request, const Context& context) {
  const auto job = recall_for_rerun(with, call, request.job);
  if (!job) return pass_on(job);
  if (job->sweep_id != 0) {
    return fail(Code::kUsage,
                "job {} is a task of sweep {}; name the sweep, or leave out --failed for a copy of "
                "the task",
                job->id, job->sweep_id);
  }
  if (auto written = with.journal.write(); !written) return written;
  with.off_loop.run(
      *call.client,
      [&with, job = *job] { return store::read_cancelled_dependents(with.database, job); },
      [&with, call, request, context](Result<std::vector<JobId>> dependents) {
        if (!dependents) return call.refuse_if_failed(cannot_read(dependents.error()));
        with.engine.take_in_all_tasks();
        const auto work =
            std::make_shared<FailedRerun>(with, call, request, context, std::move(*dependents));
        with.turns.add(call.uid(), [work] { return work->step(); });
      });
  return {};
}

}  // namespace

Result<> handle(const Submitting& with, const Call& call,
                const protocol::RerunFailedRequest& request) {
  const auto context = submitters_context(call, request.submitter);
  if (!context) return pass_on(context);
  call.client->defer();
  // Its dependents may be about to be cancelled.
  with.backlog.when_done(call.uid(), [&with, call, request, context = *context] {
    with.admission.when_ready(call, 0, [&with, call, request, context] {
      return begin_rerun(with, call, request, context);
    });
  });
  return {};
}

}  // namespace gl::daemon
