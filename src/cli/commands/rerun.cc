#include <algorithm>
#include <map>
#include <set>

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/commands/snapshots.h"
#include "cli/commands/submission.h"
#include "client/daemon_link.h"
#include "launch/working_copy.h"
#include "os/process.h"
#include "term/output.h"

namespace gl::cli {
namespace {

using protocol::JobView;

class Reruns {
 public:
  Reruns(OutputOptions output, RequestChange change, bool takes_snapshot, std::vector<JobId> ids)
      : output_(std::move(output)),
        change_(std::move(change)),
        takes_snapshot_(takes_snapshot),
        ids_(std::move(ids)) {}

  /// Submits the jobs again under new ids, with the dependencies that they had on one another.
  int copy_all() {
    std::vector<std::optional<Result<protocol::SubmitReply>>> replies(ids_.size());
    // In the order given, except that a job's dependencies, which are older, go before it.
    for (size_t named = 0; named < ids_.size(); ++named) {
      std::set<JobId> due{ids_[named]};
      for (auto next = due.rbegin(); next != due.rend(); ++next) {
        for (const auto& [id, needs_success] : dependencies_among_named(*next)) due.insert(id);
      }
      for (const JobId id : due) {
        const auto position =
            id == ids_[named] ? named : std::find(ids_.begin(), ids_.end(), id) - ids_.begin();
        if (!replies[position]) replies[position] = copy(id);
      }
    }
    protocol::JobsReport<protocol::SubmitReply> all;
    for (const auto& reply : replies) {
      if (reply && *reply) announce(all.jobs.emplace_back(**reply), output_, false);
      if (reply && !*reply) note_failure(reply->error(), all.error);
    }
    return finish(all);
  }

  /// For --failed: queues what did not succeed again, under the same ids.
  int repair_all() {
    protocol::JobsReport<protocol::RerunFailedReply> all;
    std::set<JobId> revived;
    for (const JobId id : std::set(ids_.begin(), ids_.end())) {
      if (revived.contains(id)) continue;
      auto reply = send<protocol::RerunFailedReply>(protocol::RerunFailedRequest{id});
      if (!reply) {
        note_failure(reply.error(), all.error);
        continue;
      }
      for (const JobId dependent : reply->revived) {
        revived.insert(dependent);
        const auto& job = view_of(dependent);
        if (!job || job->snapshot.folder.empty()) continue;
        note_snapshot_user(job->snapshot, dependent);
        reply->warnings.push_back(formatted(
            "job {} keeps the snapshot that it had, without your later edits", dependent));
      }
      announce_repair(all.jobs.emplace_back(*reply));
    }
    return finish(all);
  }

 private:
  const Result<JobView>& view_of(JobId id) {
    if (!views_.contains(id))
      views_.emplace(id, ask_daemon<JobView>(output_.endpoint, protocol::ShowRequest{id, true}));
    return views_.at(id);
  }

  [[nodiscard]] bool is_named(JobId id) const {
    return std::find(ids_.begin(), ids_.end(), id) != ids_.end();
  }

  /// The named jobs and sweeps that it waited for, also by way of jobs that are not named, each
  /// with whether it had to succeed.
  std::map<JobId, bool> dependencies_among_named(JobId id) {
    std::map<JobId, bool> found;
    const JobId oldest = *std::min_element(ids_.begin(), ids_.end());
    std::map<JobId, bool> left{{id, true}};
    while (!left.empty()) {
      const auto [next, needs_success] = *left.rbegin();
      left.erase(next);
      const auto& job = view_of(next);
      if (!job || !job->request) continue;
      const JobId whole = !is_named(next) && job->sweep ? *job->sweep : next;
      if (next != id && is_named(whole)) {
        found[whole] |= needs_success;
        continue;
      }
      for (const JobId task : ids_) {
        if (next != id && task > next && task <= next + job->tasks.value_or(0))
          found[task] |= needs_success;
      }
      const Conditions& conditions = job->request->spec.conditions;
      for (size_t i = 0; next > oldest && i < conditions.dependency_count(); ++i) {
        const auto [other, need] = conditions.dependency(i);
        left[other] |= needs_success && need == Required::kSuccess;
      }
    }
    return found;
  }

  bool needs_failure(JobId id, JobId earlier) {
    const auto& job = view_of(id);
    if (!job || !job->request) return false;
    const std::vector<JobId>& ids = job->request->spec.conditions.after_failure;
    return std::find(ids.begin(), ids.end(), earlier) != ids.end();
  }

  Result<protocol::SubmitReply> copy(JobId id) {
    protocol::RerunRequest request{.job = id, .agent = os::own_agent()};
    for (const auto& [earlier, needs_success] : dependencies_among_named(id)) {
      if (!copies_.contains(earlier))
        return fail(Code::kUsage, "job {} is not rerun, as job {}, which it needs, was not", id,
                    earlier);
      (needs_success                ? request.after
       : needs_failure(id, earlier) ? request.after_failure
                                    : request.after_any)
          .push_back(copies_.at(earlier));
    }
    auto reply = send<protocol::SubmitReply>(request);
    if (reply) copies_[id] = reply->id;
    return reply;
  }

  template <typename Reply, typename Request>
  Result<Reply> send(Request request) {
    const auto& job = view_of(request.job);
    if (!job) return pass_on(job);
    Strings warnings;
    Result<Snapshot> snapshot = job->snapshot;
    const bool is_own = job->uid == ::geteuid() && job->directory && job->request;
    const bool is_new = takes_snapshot_ && is_own;
    if (is_new) {
      snapshot = take_snapshot(output_.endpoint, job->request->spec.script, warnings);
      if (!snapshot) return pass_on(snapshot);
    } else if (is_own && !snapshot->folder.empty()) {
      if (auto copy = launch::WorkingCopy::open(snapshot->folder); !copy) return pass_on(copy);
      warnings.push_back(
          formatted("job {} runs in its snapshot again, without your later edits; add --snapshot "
                    "for a new one",
                    job->id));
    }
    request.change = change_;
    if (is_new) request.change.snapshot = *snapshot;
    auto reply = send_submission<Reply>(output_.endpoint, request);
    if (reply) {
      note_snapshot_user(*snapshot, reply->id);
      reply->warnings.insert(reply->warnings.end(), warnings.begin(), warnings.end());
    } else if (is_new && exit_status_for(reply.error().code) != kExitOwnFailure) {
      discard_snapshot(*snapshot);
    }
    return reply;
  }

  void announce_repair(const protocol::RerunFailedReply& reply) {
    for (const std::string& warning : reply.warnings) say("warning: " + warning);
    if (output_.json) return;
    if (output_.quiet) return (void)print(formatted("{}\n", reply.id));
    const auto list = [](const std::vector<JobId>& ids) {
      return shorten(join(ids, ", ", [](JobId id) { return std::to_string(id); }), 200);
    };
    std::string text =
        fitted(reply.rerun == std::vector{reply.id}
                   ? formatted("Job {} is queued again.", reply.id)
                   : formatted("Sweep {} runs {} again: {} {}.", reply.id,
                               counted(reply.rerun.size(), "task"),
                               reply.rerun.size() == 1 ? "job" : "jobs", list(reply.rerun)));
    if (!reply.revived.empty()) {
      text += fitted(
          reply.revived.size() == 1
              ? formatted("Job {} had been cancelled, and waits for it again.", list(reply.revived))
              : formatted("Jobs {} had been cancelled, and wait for it again.",
                          list(reply.revived)));
    }
    print(text);
  }

  void note_failure(const Error& error, std::optional<Error>& first) const {
    if (!first) first = {error.code, as_typed(error.message)};
    if (!output_.json) say(as_typed(error.message));
  }

  template <typename Report>
  [[nodiscard]] int finish(const Report& all) const {
    if (output_.json) print(protocol::to_json(all));
    return all.error ? exit_status_for(all.error->code) : 0;
  }

  OutputOptions output_;
  RequestChange change_;
  bool takes_snapshot_;
  std::vector<JobId> ids_;
  std::map<JobId, Result<JobView>> views_;
  std::map<JobId, JobId> copies_;
};

}  // namespace

int rerun_command(const Strings& arguments) {
  OutputOptions output;
  ChangeOptions changes;
  bool failed = false;
  bool snapshot = false;
  Strings operands;
  const Syntax syntax{
      .command = "rerun",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Submit your ended jobs or sweeps again, as new ones: the same command, directory and\n"
          "options, with the environment that you have now. Those that waited for one another do\n"
          "so again.",
      .examples = "rerun 12\nrerun 12 13 14\nrerun --failed 20 --time 8 --memory 80",
      .options = output.after(changes.before(
          {{"--failed", "",
            "Only the tasks that did not succeed, inside their sweep; what their failure cancelled "
            "waits for them again",
            &failed},
           {"--snapshot", "", "In a copy of the git working tree as it is now", &snapshot}})),
      .operands = &operands};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto ids = parse_job_ids(operands);
  auto change = ids ? changes.read() : pass_on(ids);
  if (change && failed && change->max_parallel) {
    change = fail(Code::kUsage,
                  "--max-parallel is the sweep's own; change it afterwards with '{} update'",
                  program_name());
  }
  if (!change) return report(change.error(), output.json);
  Reruns reruns(output, *change, snapshot, *ids);
  return failed ? reruns.repair_all() : reruns.copy_all();
}

}  // namespace gl::cli
