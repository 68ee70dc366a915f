#include "daemon/requests/submission.h"

#include <unistd.h>

#include "launch/command.h"
#include "os/identity.h"

namespace gl::daemon {
namespace {

/// A job starts outside whatever confines its submitter, so a confined one is refused.
Result<Identity> identify_submitter(const Call& call) {
  if (auto able = check_kernel(); !able) return pass_on(able);
  const os::Credentials& peer = call.client->peer();
  if (::geteuid() != 0 && peer.uid != ::geteuid()) {
    return fail(
        Code::kDenied,
        "this daemon is not root, so it can start only its own user's jobs; use 'gpu-lease run'");
  }
  const os::Fd pidfd = os::peer_pidfd(call.client->fd());
  const std::string confinement = call.config.allow_confined ? "" : os::confinement_of(peer.pid);
  auto identity = os::identify_peer(call.client->fd());
  // If the caller is still alive, its pid was not reused while it was being read.
  if (!pidfd || os::has_exited(pidfd) || call.writer != peer.pid) {
    return fail(
        Code::kDenied,
        "a submit must come from the process that connected, and one that the daemon can see");
  }
  if (!confinement.empty()) {
    return fail(
        Code::kDenied,
        "submit is refused from a container or sandbox ({}), as the job would run outside it; use "
        "'gpu-lease run', or ask an admin for submit.allow_confined",
        confinement);
  }
  return identity;
}

/// Sent when both the disk and the queue have the job, in whichever order that happens.
class SubmitAnswer {
 public:
  SubmitAnswer(const Submitting& with, Call call, const Job& job)
      : with_(with), call_(std::move(call)) {
    const protocol::JobView view = with.views.plain_job(job);
    reply_ = {.id = job.id,
              .tasks = job.sweep->tasks,
              .first_task = view.first_task,
              .interactive = job.spec->script.interactive,
              .fence = with.views.can_fence(),
              .simulated = view.simulated,
              .time_limit = job.terms.time_limit};
    if (!job.spec->email.empty() && !with.notifier.can_mail()) {
      reply_.warnings.emplace_back(
          "no mail will be sent, as this machine has no sendmail and no mail server is set; ask an "
          "admin");
    }
    const Duration preempt_grace = call_.config.policy.preempt_grace;
    if (job.spec->preemptible && job.spec->grace > preempt_grace)
      reply_.warnings.push_back(formatted("when it is preempted it has {}, whatever its --grace",
                                          format_duration(preempt_grace)));
    if (!reply_.fence && launch::assigns_cuda_mask({job.spec->script.arguments}))
      reply_.warnings.emplace_back(launch::kMaskWarning);
  }

  protocol::SubmitReply& reply() { return reply_; }

  void on_synced(const Result<>& synced) {
    synced_ = synced;
    send_if_complete();
  }

  void on_queued() {
    const Job* job = with_.table.find(reply_.id);
    if (job != nullptr && job->state() == JobState::kQueued) {
      const protocol::JobView view = with_.views.job(*job, kUsualHorizon);
      reply_.waits = !view.reason.ends_with(kAboutToStart) && view.reason != kDependencyFailed;
      reply_.reason = view.reason;
      reply_.expected = view.expected;
    }
    is_queued_ = true;
    send_if_complete();
  }

 private:
  void send_if_complete() const {
    if (!is_queued_ || !synced_) return;
    if (*synced_) return call_.reply(reply_);
    call_.refuse_if_failed(fail(Code::kStorage,
                                "job {} is queued, but a power cut could lose it: {}", reply_.id,
                                synced_->error().message));
  }

  const Submitting& with_;
  Call call_;
  protocol::SubmitReply reply_;
  std::optional<Result<>> synced_;
  bool is_queued_ = false;
};

/// The environment is left out, as it changes from one shell to the next.
bool is_same_work(const Spec& earlier, const Spec& asked) {
  return earlier.script.arguments == asked.script.arguments &&
         earlier.script.variables == asked.script.variables &&
         earlier.script.directory == asked.script.directory && earlier.plan == asked.plan &&
         (!asked.gpus.ids.empty() || earlier.gpus.count == asked.gpus.count);
}

}  // namespace

Result<> check_room(const Submitting& with, UserId uid, size_t bytes) {
  const size_t taken = with.table.load_of(uid).bytes + with.environments.bytes_of(uid);
  if (taken + bytes <= kMostBytesPerUser) return {};
  return fail(
      Code::kLimit,
      "your jobs' commands and environments would take over {}; shorten them, or let some end",
      format_size(kMostBytesPerUser));
}

Result<Context> submitters_context(const Call& call, const protocol::SubmitEnvironment& submitter) {
  const auto identity = identify_submitter(call);
  if (!identity) return pass_on(identity);
  return Context{*identity, submitter.environment, submitter.umask & 0777};
}

Result<> store_and_queue(const Submitting& with, const Call& call, const Job& job,
                         std::vector<Job> tasks, Strings notes, const Strings& warnings) {
  if (auto stored = with.engine.submit(job, std::move(tasks)); !stored) return stored;
  const auto answer = std::make_shared<SubmitAnswer>(with, call, job);
  answer->reply().notes = std::move(notes);
  for (const std::string& warning : warnings) answer->reply().warnings.push_back(warning);
  with.journal.sync([answer](const Result<>& synced) { answer->on_synced(synced); });

  // The rest is done while the disk works. The logs are made now so that `tail -f` finds them at
  // once, and a start makes any that is missing.
  if (job.rules().is_launched) {
    for (const char* stream : {"stdout", "stderr"}) (void)with.files.open_log(job, stream);
  }
  with.gate.admit(job.id, [answer] { answer->on_queued(); });
  return {};
}

Strings python_warnings(const Job& job, const std::string& python) {
  const std::string& earlier = job.spec->python;
  if (earlier.empty() || python.empty() || earlier == python) return {};
  return {formatted("the Python environment of job {} was {}, and now it is {}", job.id, earlier,
                    python)};
}

void answer_with_earlier(const Submitting& with, const Call& call, const Job& earlier,
                         const Spec& asked) {
  const auto answer = std::make_shared<SubmitAnswer>(with, call, earlier);
  answer->reply().existing = true;
  if (earlier.has_ended() || !is_same_work(*earlier.spec, asked)) {
    answer->reply().warnings.push_back(formatted(
        "--key {} is that of job {} ({}), so nothing new was queued; use a new key for new work",
        quoted_value(earlier.spec->key), earlier.id, name_of(earlier.state())));
  }
  answer->on_queued();
  // The first request may have been cut off before its sync.
  with.journal.sync([answer](const Result<>& synced) { answer->on_synced(synced); });
}

}  // namespace gl::daemon
