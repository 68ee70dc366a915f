#include "daemon/requests/submit.h"

#include "daemon/requests/submit_checks.h"

namespace gl::daemon {
namespace {

std::string command_text(const Spec& spec) {
  if (!spec.plan.commands.empty()) return formatted("the lines of {}", spec.plan.file);
  return spec.script.shell ? spec.script.arguments.front() : shell_words(spec.script.arguments);
}

/// The steps of one submit, in order. For an ordinary job each follows at once. For a large one
/// the loop serves others in between, so the checks that they could outdate come last.
class Submission : public std::enable_shared_from_this<Submission> {
 public:
  Submission(const Submitting& with, Call call, Job draft, Context context, Strings warnings)
      : with_(with),
        call_(std::move(call)),
        draft_(std::move(draft)),
        context_(std::move(context)),
        warnings_(std::move(warnings)) {}

  Result<> start() {
    with_.engine.take_in_all_tasks();
    if (const auto answered = answer_if_repeated(); !answered || *answered)
      return answered ? Result<>() : pass_on(answered);
    const auto check = [self = shared_from_this()] {
      return check_submission(self->draft_, self->context_.environment);
    };
    if (draft_.spec->plan.empty()) return check_dependencies(check());
    with_.off_loop.run(*call_.client, check, [self = shared_from_this()](auto tasks) {
      self->call_.refuse_if_failed(self->check_dependencies(std::move(tasks)));
    });
    return {};
  }

 private:
  Result<> check_dependencies(Result<std::vector<Task>> tasks) {
    if (!tasks) return pass_on(tasks);
    tasks_ = std::move(*tasks);
    if (!draft_.spec->plan.empty()) {
      draft_.kind = JobKind::kSweep;
      draft_.status = Summing{};
      draft_.sweep.edit() = {.tasks = static_cast<int>(tasks_.size()), .has_implicit_tasks = true};
    }
    with_.slicer.run([this, self = shared_from_this(), next = size_t{0}]() mutable {
      const Conditions& conditions = draft_.spec->conditions;
      if (next == conditions.dependency_count()) {
        with_.admission.when_ready(call_, 1 + draft_.sweep->tasks,
                                   [self] { return self->queue(); });
        return false;
      }
      const auto [id, need] = conditions.dependency(next++);
      const auto known = with_.journal.state_of(id);
      if (!known) call_.refuse_if_failed(fail(Code::kUsage, "--after: {}", known.error().message));
      if (known && need == Required::kSuccess) warn_if_failed(id, *known);
      return known.has_value();
    });
    return {};
  }

  // Not a refusal, or a script that submits a chain would break whenever a link failed quickly.
  void warn_if_failed(JobId dependency, JobState state) {
    if (!is_unsuccessful(state) || std::exchange(has_failed_dependency_, true)) return;
    warnings_.push_back(
        formatted("this job is cancelled at once, as its dependency, job {}, did not succeed; "
                  "'gpuq rerun --failed {}' runs both",
                  dependency, dependency));
  }

  Result<> queue() {
    with_.engine.take_in_all_tasks();
    if (const auto answered = answer_if_repeated(); !answered || *answered)
      return answered ? Result<>() : pass_on(answered);
    store::StoredContext context{draft_.uid, protocol::encode_record(context_)};
    if (auto fits = check_size(context.content.size()); !fits) return fits;
    if (auto inside = enter_reservation(); !inside) return inside;
    Spec& spec = draft_.spec.edit();
    spec.command = command_text(spec).substr(0, kLongestCommandText);
    auto job = with_.admission.complete(call_, std::move(draft_), tasks_.size());
    if (!job) return pass_on(job);
    job->context = with_.environments.share(std::move(context));
    auto queued = store_and_queue(
        with_, call_, *job,
        job->is_sweep() ? make_tasks(*job, std::move(tasks_)) : std::vector<Job>(),
        job->parent != 0
            ? Strings{formatted("it ends with reservation {} at the latest", job->parent)}
            : Strings(),
        warnings_);
    if (!queued) with_.environments.drop_if_unused(job->context);
    return queued;
  }

  Result<> enter_reservation() {
    const std::string& named = draft_.spec->reservation;
    if (named.empty()) return {};
    const auto id = to_integer<JobId>(named);
    if (!id)
      return fail(Code::kUsage, "--in {} is not a job's id; 'gpuq calendar' lists the reservations",
                  quoted_value(named));
    const auto reservation = with_.admission.find_reservation(*id, draft_.uid);
    if (!reservation) return pass_on(reservation);
    draft_.parent = *id;
    return {};
  }

  /// Whether its --key is that of an earlier job, with which the client is then answered.
  Result<bool> answer_if_repeated() const {
    if (draft_.spec->key.empty()) return false;
    const auto earlier = with_.journal.recall_by_key(draft_.uid, draft_.spec->key);
    if (!earlier) return pass_on(earlier);
    const std::optional<Job>& same = *earlier;
    if (same) answer_with_earlier(with_, call_, *same, *draft_.spec);
    return same.has_value();
  }

  Result<> check_size(size_t context_bytes) const {
    // The sweep has all the lines of a file, and each task has its own as argument and as text.
    const size_t lines = size_of_lines(draft_.spec->plan);
    const size_t script = draft_.spec->script.batch.text.size();  // It is kept once.
    const size_t bytes =
        tasks_.size() * (size_in_memory(*draft_.spec, draft_.task) - lines - script) + 3 * lines +
        script + context_bytes;
    if (bytes > kMostBytesPerUser) {
      return fail(
          Code::kImpossible,
          "with a command and dependencies for each task, this sweep would take {}, and your "
          "jobs may take {}; shorten those, or submit fewer tasks",
          format_size(bytes), format_size(kMostBytesPerUser));
    }
    return check_room(with_, draft_.uid, bytes);
  }

  const Submitting& with_;
  Call call_;
  Job draft_;
  Context context_;
  std::vector<Task> tasks_;
  Strings warnings_;
  bool has_failed_dependency_ = false;
};

}  // namespace

Result<> submit(const Submitting& with, const Call& call, Job draft, Result<Context> context,
                Strings warnings) {
  if (!context) return pass_on(context);
  const auto submission = std::make_shared<Submission>(with, call, std::move(draft),
                                                       std::move(*context), std::move(warnings));
  with.admission.when_ready(call, 0, [submission] { return submission->start(); });
  return {};
}

Result<> handle(const Submitting& with, const Call& call, const protocol::SubmitRequest& request) {
  Job draft = draft_from(request.job, JobKind::kBackground, call.uid());
  draft.spec.edit().python = request.submitter.python;
  return submit(with, call, std::move(draft), submitters_context(call, request.submitter));
}

}  // namespace gl::daemon
