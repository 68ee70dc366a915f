#include <unistd.h>

#include <algorithm>

#include "daemon/requests/admission.h"
#include "launch/command.h"
#include "launch/placeholders.h"
#include "model/sweep.h"
#include "os/identity.h"

namespace gl::daemon {
namespace {

constexpr size_t kMostBytesPerUser = size_t{256} << 20U;
constexpr size_t kMostDependencies = 1000;
constexpr int kMostRetries = 100;

/// A job starts outside whatever confines its submitter, so a confined one is refused.
Result<Identity> identify_submitter(const Call& call) {
  if (auto able = check_kernel(); !able) return pass_on(able);
  const os::Credentials& peer = call.client.peer();
  if (::geteuid() != 0 && peer.uid != ::geteuid()) {
    return fail(
        Code::kDenied,
        "this daemon is not root, so it can start only its own user's jobs; use 'gpu-lease run'");
  }
  const os::Fd pidfd = os::peer_pidfd(call.client.fd());
  const std::string confinement =
      call.daemon.config.allow_confined ? "" : os::confinement_of(peer.pid);
  auto identity = os::identify_peer(call.client.fd());
  // Alive afterwards, so all that was read under its pid was its own.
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

Result<> check_script(const Job& job, const Task& task, const Strings& environment) {
  const Script& script = job.spec->script;
  if (script.arguments.empty() || (script.shell && script.arguments.size() != 1) ||
      !script.directory.starts_with('/')) {
    return fail(Code::kUsage, "a job needs a command and an absolute directory");
  }
  const Strings others{script.directory, script.output, join(task.params, "")};
  for (const Strings* texts : {&script.arguments, &script.variables, &environment, &others}) {
    const auto has_nul = [](const std::string& text) {
      return text.find('\0') != std::string::npos;
    };
    if (std::any_of(texts->begin(), texts->end(), has_nul))
      return fail(Code::kUsage, "a job's texts cannot hold NUL");
  }
  const size_t count =
      job.spec->gpus.ids.empty() ? job.spec->gpus.count : job.spec->gpus.ids.size();
  if (auto checked =
          launch::check_template({script.arguments, script.variables, script.shell, task}, count);
      !checked)
    return checked;
  return launch::check_placeholders(script.output, count, task);
}

Result<> check_sweep(const Job& job, const std::vector<Task>& tasks) {
  if (job.spec->plan.max_parallel < 0 ||
      (job.spec->plan.max_parallel > 0 && job.spec->plan.empty())) {
    return fail(Code::kUsage, "--max-parallel needs a sweep; add --array or --param");
  }
  if (tasks.size() < 2) return {};
  if (job.spec->script.interactive)
    return fail(Code::kUsage, "a sweep cannot be interactive; give its tasks a command that ends");
  if (job.spec->script.output.empty() || job.spec->script.output == "/dev/null") return {};
  std::set<std::string> files;
  for (const Task& task : tasks) {
    const launch::Placement placement{
        .job = std::ssize(files),
        .gpus = std::vector<GpuNames>(std::clamp(job.spec->gpus.count, 1, 1024)),
        .task = task};
    if (!files.insert(launch::fill_placeholders(job.spec->script.output, placement).value_or(""))
             .second) {
      return fail(Code::kUsage,
                  "several tasks would write to --output {}; put %{{job.id}} in its name",
                  quoted_value(job.spec->script.output));
    }
  }
  return {};
}

Result<> check_options(Daemon& daemon, const Job& job) {
  if (!job.spec->email.empty() && !is_email_address(job.spec->email))
    return Failure(bad_address(job.spec->email));
  if (job.spec->key.size() > protocol::kLongestName) {
    return fail(Code::kUsage, "--key has {} bytes; keep it to {}", job.spec->key.size(),
                protocol::kLongestName);
  }
  if (job.spec->retries < 0 || job.spec->retries > kMostRetries)
    return fail(Code::kUsage, "--retries {} is out of range; give 0 to {}", job.spec->retries,
                kMostRetries);
  const Conditions& conditions = job.spec->conditions;
  if (conditions.after.size() + conditions.after_any.size() > kMostDependencies) {
    return fail(Code::kUsage, "a job may depend on {} others; make them a sweep, and name that",
                kMostDependencies);
  }
  for (const auto* ids : {&conditions.after, &conditions.after_any}) {
    for (const JobId id : *ids) {
      if (auto other = daemon.ledger.recall(id); !other)
        return fail(Code::kUsage, "--after: {}", other.error().message);
    }
  }
  return {};
}

Result<> check_room(Daemon& daemon, const Job& job, size_t jobs, size_t context_bytes) {
  const size_t bytes = jobs * Ledger::bytes_of(job) + context_bytes;
  if (bytes > kMostBytesPerUser) {
    return fail(Code::kImpossible,
                "with a command and dependencies for each task, this sweep would take {}, and your "
                "jobs may take {}; shorten those, or submit fewer tasks",
                format_size(bytes), format_size(kMostBytesPerUser));
  }
  if (daemon.ledger.load_of(job.uid).bytes + bytes > kMostBytesPerUser) {
    return fail(
        Code::kLimit,
        "your jobs' commands and environments would take over {}; shorten them, or let some end",
        format_size(kMostBytesPerUser));
  }
  return {};
}

/// The environment is left out, as it changes from one shell to the next.
bool is_same_work(const Spec& earlier, const Spec& asked) {
  return earlier.script.arguments == asked.script.arguments &&
         earlier.script.variables == asked.script.variables &&
         earlier.script.directory == asked.script.directory && earlier.plan == asked.plan &&
         (!asked.gpus.ids.empty() || earlier.gpus.count == asked.gpus.count);
}

protocol::SubmitReply reply_with_warnings(Daemon& daemon, const Job& job) {
  protocol::SubmitReply reply = reply_for(daemon, job);
  if (!job.spec->email.empty() && !daemon.notifier.can_mail()) {
    reply.warnings.emplace_back(
        "no mail will be sent, as this machine has no sendmail and no mail server is set; ask an "
        "admin");
  }
  if (!reply.fence && launch::assigns_cuda_mask({job.spec->script.arguments}))
    reply.warnings.emplace_back(launch::kMaskWarning);
  return reply;
}

/// The job itself, or a sweep followed by its tasks.
Result<std::vector<Job>> make_jobs(Ledger& ledger, Job first, const std::vector<Task>& tasks) {
  if (first.spec->plan.empty()) return std::vector{std::move(first)};
  Job task = first;
  task.sweep = first.id;
  task.spec.edit().plan = {};
  task.spec.edit().key.clear();
  first.kind = JobKind::kSweep;
  first.tasks = static_cast<int>(tasks.size());
  std::vector<Job> jobs{std::move(first)};
  for (const Task& point : tasks) {
    const auto id = ledger.new_id();
    if (!id) return pass_on(id);
    task.id = *id;
    task.task = point;
    jobs.push_back(task);
  }
  return jobs;
}

Result<> admit(const Call& call, Job draft, const protocol::SubmitEnvironment& submitter) {
  Daemon& daemon = call.daemon;
  const auto identity = identify_submitter(call);
  if (!identity) return pass_on(identity);
  draft.kind = JobKind::kBackground;
  draft.uid = identity->uid;
  daemon.users.name(draft.uid);
  const auto earlier = draft.spec->key.empty()
                           ? std::optional<Job>()
                           : daemon.ledger.recall_by_key(draft.uid, draft.spec->key);
  if (!earlier) return pass_on(earlier);
  if (const auto& same = *earlier) {
    const auto reply = std::make_shared<protocol::SubmitReply>(reply_with_warnings(daemon, *same));
    reply->existing = true;
    const Job* live = daemon.ledger.find(same->id);
    if (live != nullptr && live->state == JobState::kQueued) add_outlook(daemon, *live, *reply);
    if (same->ended() || !is_same_work(*same->spec, *draft.spec))
      reply->warnings.push_back(formatted(
          "--key {} is that of job {} ({}), so nothing new was queued; use a new key for new work",
          quoted_value(same->spec->key), same->id, name_of(same->state)));
    acknowledge(call, reply);
    return {};
  }

  const auto tasks =
      draft.spec->plan.empty() ? std::vector{draft.task} : expand_sweep(draft.spec->plan);
  if (!tasks) return pass_on(tasks);
  store::StoredContext context{
      draft.uid,
      protocol::encode_record(Context{*identity, submitter.environment, submitter.umask & 0777})};
  auto checked = check_script(draft, tasks->front(), submitter.environment);
  if (checked) checked = check_room(daemon, draft, tasks->size(), context.content.size());
  if (checked) checked = check_sweep(draft, *tasks);
  if (checked) checked = check_options(daemon, draft);
  if (!checked) return checked;

  const Strings& words = draft.spec->script.arguments;
  draft.spec.edit().command = (draft.spec->script.shell ? words.front() : shell_words(words))
                                  .substr(0, protocol::kLongestCommandText);
  auto first = complete_job(call, std::move(draft), tasks->size());
  if (!first) return pass_on(first);
  auto jobs = make_jobs(daemon.ledger, std::move(*first), *tasks);
  if (!jobs) return pass_on(jobs);
  const int64_t context_id = daemon.ledger.share_context(std::move(context));
  for (Job& job : *jobs) job.context = context_id;
  protocol::SubmitReply reply = reply_with_warnings(daemon, jobs->front());
  return store_and_queue(call, std::move(*jobs), std::move(reply));
}

}  // namespace

void handle(const Call& call, const protocol::SubmitRequest& request) {
  admit_when_cards_known(call, [request](const Call& now) {
    return admit(now, draft_from(request.job), request.submitter);
  });
}

void handle(const Call& call, const protocol::RerunRequest& request) {
  admit_when_cards_known(call, [request](const Call& now) -> Result<> {
    const auto old = now.daemon.ledger.recall(request.job);
    if (!old) return pass_on(old);
    if (old->uid != now.client.peer().uid)
      return fail(Code::kDenied, "job {} is not yours; submit its command yourself", old->id);
    if (!old->was_submitted())
      return fail(Code::kUsage,
                  "job {} was not submitted, so it cannot be rerun; ask for it as you did before",
                  old->id);
    if (!old->ended())
      return fail(Code::kUsage, "job {} has not ended; wait for it, or kill it first", old->id);
    Job draft;
    draft.spec = old->spec;
    draft.spec.edit().key.clear();
    draft.spec.edit().conditions = {};
    draft.terms = old->terms;
    draft.terms.held = false;
    draft.task = old->task;
    return admit(now, std::move(draft), request.submitter);
  });
}

}  // namespace gl::daemon
