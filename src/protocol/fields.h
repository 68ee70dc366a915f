#pragma once

// The JSON names in requests, replies and events.
// Clients rely on these: add to them, and never rename or remove.

#include <type_traits>

#include "protocol/messages.h"
#include "protocol/view_fields.h"

namespace gl::protocol {

template <typename Message>
requires std::is_empty_v<Message>
void fields(auto& /*io*/, Message& /*message*/) {}

void fields(auto& io, RequestChange& it) {
  if_any(io, "count", it.count);
  if_any(io, "memory_bytes", it.memory);
  if_any(io, "cpus", it.cpus);
  if_any(io, "ram_bytes", it.ram);
  if_any(io, "time_limit_s", it.time_limit);
  if_any(io, "max_parallel", it.max_parallel);
  if_any(io, "name", it.name);
  if_any(io, "new_snapshot", it.snapshot);
}

void fields(auto& io, Script& it) {
  io("arguments", it.arguments);
  io("shell", it.shell);
  io("variables", it.variables);
  io("directory", it.directory);
  io("output", it.output);
  io("interactive", it.interactive);
  fields(io, it.snapshot);
  if (it.is_batch() || io.kReads) each_batch_field(it.batch, io);
}

void fields(auto& io, SubmitEnvironment& it) {
  io("environment", it.environment);
  io("umask", it.umask);
  io("active_python", it.python);
}

void fields(auto& io, LeaseRequest& it) {
  io("count", it.count);
  io("ids", it.ids);
  io("wait", it.wait);
}

void fields(auto& io, ShowRequest& it) {
  io("job", it.job);
  io("full", it.full);
}

void fields(auto& io, KillRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
  io("mine", it.mine);
  io("agent", it.agent);
  io("by_agent", it.by_agent);
}

void fields(auto& io, RequeueRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
}

void fields(auto& io, SignalRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
  io("signal", it.signal);
  io("target", it.target);
}

void fields(auto& io, UpdateRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
  fields(io, it.change);
}

void fields(auto& io, EnterRequest& it) { io("job", it.job); }

void fields(auto& io, RunRequest& it) {
  each_field(it.job, Scope::kRun, io);
  io("wait", it.wait);
  io("updates", it.updates);
  io("in_place", it.in_place);
  io("inside", it.inside);
}

void fields(auto& io, ResumeRequest& it) {
  io("job", it.job);
  io("updates", it.updates);
  io("started", it.started);
}

void fields(auto& io, WithdrawRequest& it) { io("reason", it.reason); }

void fields(auto& io, UnstoredStop& it) {
  io("job", it.job);
  io("outcome", it.outcome);
  io("reason", it.reason);
  io("preempted", it.preempted);
}

void fields(auto& io, FinishRequest& it) {
  io("job", it.job);
  io("exit_code", it.exit_code);
  io("reason", it.reason);
  io("tree_empty", it.tree_empty);
  io("at", it.at);
}

void fields(auto& io, LeaseReply& it) {
  io("lease", it.lease);
  io("ids", it.ids);
}

void fields(auto& io, LeaseTable& it) { io("leases", it.leases); }

void fields(auto& io, DeviceFile& it) {
  io("index", it.index);
  io("path", it.path);
  io("locked", it.locked);
}

void fields(auto& io, MachineReply& it) {
  io("version", it.version);
  io("release", it.release);
  io("simulated", it.simulated);
  io("simulation", it.simulation);
  io("gpus", it.gpus);
  io("files", it.files);
  io("default_time_s", it.usual_time);
  io("max_time_s", it.most_time);
}

void fields(auto& io, JobOutcome& it) {
  io("id", it.id);
  io("state", it.state);
  io("time_limit_s", it.time_limit);
  io("error", it.error);
}

void fields(auto& io, Outcomes& it) {
  io("jobs", it.jobs);
  io("warnings", it.warnings);
  unless_empty(io, "notes", it.notes);
  fields(io, it.freshness);
}

void fields(auto& io, OutcomesReport& it) {
  fields(io, it.reply);
  if (it.error) io("error", it.error);
}

void fields(auto& io, Queued& it) {
  io("job", it.job);
  io("place", it.place);
  io("reason", it.reason);
  io("simulated", it.simulated);
  io("files", it.files);
  fields(io, it.expected);
}

void fields(auto& io, Granted& it) {
  io("job", it.job);
  io("gpus", it.gpus);
  io("port", it.port);
  io("mark", it.mark);
  io("fenced", it.fenced);
  io("simulated", it.simulated);
  io("indices_in_doubt", it.indices_in_doubt);
  io("share_permille", it.share_permille);
  io("amd", it.amd);
  io("files", it.files);
  io("deadline", it.deadline);
  io("cpus", it.cpus);
  io("cores", it.cores);
}

void fields(auto& io, SignalTree& it) {
  io("signal", it.signal);
  io("helpers", it.helpers);
  io("launchers", it.launchers);
}

void fields(auto& io, StoppingLeftovers& it) { io("processes", it.processes); }

void fields(auto& io, Done& it) {
  io("outcome", it.outcome);
  io("reason", it.reason);
  io("leftovers", it.leftovers);
  io("leftover_time_s", it.leftover_time);
}

void fields(auto& io, OverviewRequest& it) {
  io("table", it.table);
  io("most_queued", it.most_queued);
  io("mine", it.only.mine);
  io("user", it.only.user);
  io("agent", it.only.agent);
  io("jobs", it.only.jobs);
  io("folded", it.folded);
}

void fields(auto& io, HoldRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
  io("release", it.release);
}

void fields(auto& io, ExtendRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
  io("by_s", it.by);
  io("force", it.force);
}

void fields(auto& io, PriorityRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
  io("priority", it.priority);
}

void fields(auto& io, PromoteRequest& it) { io("jobs", it.jobs); }

void fields(auto& io, ReserveRequest& it) {
  each_field(it.job, Scope::kReserve, io);
  io("user", it.user);
}

void fields(auto& io, DrainRequest& it) {
  io("gpus", it.gpus);
  io("reason", it.reason);
  io("resume", it.resume);
}

void fields(auto& io, AdoptRequest& it) {
  io("mark", it.mark);
  io("pid", it.pid);
  io("name", it.name);
  io("time_limit_s", it.time_limit);
}

void fields(auto& io, ExternalRequest& it) {
  io("name", it.name);
  io("uid", it.uid);
  io("count", it.count);
  io("group", it.group);
  io("keeper", it.keeper);
  io("folder", it.folder);
  io("release", it.release);
}

void fields(auto& io, ForeignRun& it) {
  fields(io, it.job);
  io("wait", it.wait);
  io("wait_timeout_s", it.wait_timeout);
}

void fields(auto& io, UsageRequest& it) {
  io("since", it.since);
  io("by", it.by);
}

void fields(auto& io, UsageRow& it) {
  if_any(io, "user", it.user);
  if_any(io, "agent", it.agent);
  if (it.uuid || io.kReads) io("gpu", it.gpu);
  if_any(io, "uuid", it.uuid);
  if_any(io, "at", it.at);
  io("held_h", it.held_h);
  io("busy_h", it.busy_h);
  io("jobs", it.jobs);
  io("failures", it.failures);
  io("mean_wait_s", it.mean_wait);
}

void fields(auto& io, UsageReport& it) {
  io("since", it.since);
  io("by", it.by);
  io("simulated", it.simulated);
  io("rows", it.rows);
}

void fields(auto& io, GpusEvent& it) {
  io("event", it.event);
  io("gpus", it.gpus);
  fields(io, it.freshness);
}

void fields(auto& io, JobEvent& it) {
  io("event", it.event);
  io("job", it.job);
}

void fields(auto& io, Finding& it) {
  io("check", it.check);
  io("level", it.level);
  io("text", it.text);
  io("fix", it.fix);
}

void fields(auto& io, Findings& it) { io("findings", it.findings); }

void fields(auto& io, Remarks& it) { io("remarks", it.remarks); }

void fields(auto& io, Warned& it) { io("text", it.text); }

void fields(auto& io, StopReason& it) { io("reason", it.reason); }

void fields(auto& io, WaitRequest& it) {
  io("job", it.job);
  io("until_started", it.until_started);
}

void fields(auto& io, HistoryRequest& it) {
  io("user", it.user);
  io("mine", it.mine);
  io("states", it.states);
  io("name", it.name);
  io("sweep", it.sweep);
  io("since", it.since);
  io("limit", it.limit);
  io("agent", it.agent);
  io("folded", it.folded);
  io("submitted", it.submitted);
  io("jobs", it.jobs);
  io("text", it.text);
  io("skip", it.skip);
}

void fields(auto& io, SubmitRequest& it) {
  fields(io, it.job);
  fields(io, it.submitter);
}

void fields(auto& io, RerunRequest& it) {
  io("job", it.job);
  fields(io, it.submitter);
  fields(io, it.change);
  io("agent", it.agent);
  io("after", it.after);
  io("after_any", it.after_any);
  io("after_failure", it.after_failure);
}

void fields(auto& io, RerunFailedRequest& it) {
  io("job", it.job);
  fields(io, it.submitter);
  fields(io, it.change);
}

void fields(auto& io, RerunFailedReply& it) {
  io("id", it.id);
  io("rerun", it.rerun);
  io("revived", it.revived);
  io("warnings", it.warnings);
}

void fields(auto& io, NotifyTestRequest& it) { io("email", it.email); }

void fields(auto& io, BeginRequest& it) { io("job", it.job); }

void fields(auto& io, SubmitReply& it) {
  io("id", it.id);
  io("tasks", it.tasks);
  io("first_task", it.first_task);
  io("existing", it.existing);
  io("interactive", it.interactive);
  io("fence", it.fence);
  io("simulated", it.simulated);
  io("time_limit_s", it.time_limit);
  io("warnings", it.warnings);
  unless_empty(io, "notes", it.notes);
  io("waits", it.waits);
  io("reason", it.reason);
  fields(io, it.expected);
}

template <typename Entry>
void fields(auto& io, JobsReport<Entry>& it) {
  io("jobs", it.jobs);
  if (it.error) io("error", it.error);
}

void fields(auto& io, History& it) { io("jobs", it.jobs); }

void fields(auto& io, ChannelResult& it) {
  io("channel", it.channel);
  io("error", it.error);
}

void fields(auto& io, NotifyTestReply& it) { io("channels", it.channels); }

void fields(auto& io, Launch& it) {
  fields(io, it.grant);
  fields(io, it.script);
  fields(io, it.submitter);
  io("sweep", it.sweep);
  fields(io, it.task);
  io("attempt", it.attempt);
  io("output_path", it.output_path);
  io("log_cap", it.log_cap);
  io("preempt_grace_s", it.preempt_grace);
  io("has_dependencies", it.has_dependencies);
  io("errors_path", it.errors_path);
}

}  // namespace gl::protocol
