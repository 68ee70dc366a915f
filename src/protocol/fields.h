#pragma once

// The JSON name of every member. Clients rely on these: add to them, and never rename or remove.

#include <type_traits>

#include "protocol/helpers.h"
#include "protocol/messages.h"

namespace gl::protocol {

template <typename Message>
requires std::is_empty_v<Message>
void fields(auto& /*io*/, Message& /*message*/) {}

void fields(auto& io, Error& it) {
  io("code", it.code);
  io("message", it.message);
}

void fields(auto& io, DeviceNumber& it) {
  io("major", it.major);
  io("minor", it.minor);
}

void fields(auto& io, DeviceRange& it) {
  io("major", it.major);
  io("first", it.first);
  io("last", it.last);
}

template <typename T>
void null_if(const T& unknown, auto& io, const char* key, T& value) {
  if (io.kReads) value = unknown;
  if (io.kReads || value != unknown) return io(key, value);
  std::optional<T> nothing;
  io(key, nothing);
}

void fields(auto& io, GpuNames& it) {
  null_if(kUnknownNumber, io, "index", it.index);
  null_if({}, io, "uuid", it.uuid);
  null_if(kUnknownNumber, io, "minor", it.minor);
  null_if({}, io, "pci", it.pci);
  null_if({}, io, "path", it.path);
}

void fields(auto& io, GpuProcess& it) {
  io("pid", it.pid);
  io("memory", it.memory);
  io("compute", it.compute);
  io("graphics", it.graphics);
}

void fields(auto& io, Gpu& it) {
  fields(io, it.names);
  io("model", it.model);
  io("memory_total", it.memory_total);
  io("memory_used", it.memory_used);
  io("utilization", it.utilization);
  io("processes", it.processes);
  io("devices", it.devices);
  io("has_file", it.has_file);
  io("fault", it.fault);
  io("lost", it.lost);
  io("links", it.links);
  io("near_cores", it.near_cores);
  io("mig", it.mig);
  io("amd", it.amd);
  io("lockable", it.lockable);
  io("family", it.family);
  io("remedy", it.remedy);
  io("fabric_fault", it.fabric_fault);
  io("caches_pages", it.caches_pages);
  io("parent", it.parent);
}

void fields(auto& io, Xid& it) {
  io("uuid", it.uuid);
  io("number", it.number);
  io("needs_reset", it.needs_reset);
}

void fields(auto& io, Reading& it) {
  io("gpus", it.gpus);
  io("xids", it.xids);
  io("whole", it.whole);
}

void fields(auto& io, JobRequest& it) { each_field(it, Scope::kSubmit, io); }

void fields(auto& io, Script& it) {
  io("arguments", it.arguments);
  io("shell", it.shell);
  io("variables", it.variables);
  io("directory", it.directory);
  io("output", it.output);
  io("interactive", it.interactive);
}

void fields(auto& io, Task& it) {
  io("task_index", it.index);
  io("params", it.params);
}

void fields(auto& io, SubmitEnvironment& it) {
  io("environment", it.environment);
  io("umask", it.umask);
}

void fields(auto& io, ResourceLimit& it) {
  io("soft", it.soft);
  io("hard", it.hard);
}

void fields(auto& io, Identity& it) {
  io("uid", it.uid);
  io("gid", it.gid);
  io("groups", it.groups);
  io("limits", it.limits);
}

void fields(auto& io, Context& it) {
  fields(io, it.identity);
  io("environment", it.environment);
  io("umask", it.umask);
}

void fields(auto& io, PastAttempt& it) {
  io("attempt", it.number);
  io("state", it.state);
  io("exit_code", it.exit_code);
  io("reason", it.reason);
  io("cards", it.gpus);
  io("started_at", it.started_at);
  io("ended_at", it.ended_at);
}

void fields(auto& io, Expectation& it) {
  io("expected_start", it.start);
  io("expected_start_is", it.certainty);
  if (it.likely || io.kReads) io("likely_start", it.likely);
  if (it.latest || io.kReads) io("latest_start", it.latest);
}

/// Each is left out if it has no value, as most of a long queue has none.
void fields(auto& io, JobHostView& it) {
  const auto if_any = [&io](const char* key, auto& value) {
    if (value || io.kReads) io(key, value);
  };
  if_any("cpus", it.cpus);
  if_any("cores", it.cores);
  if_any("ram_mib", it.ram_mib);
  if_any("cpus_used", it.cpus_used);
  if_any("peak_cpus_used", it.peak_cpus_used);
  if_any("cpu_time_s", it.cpu_time);
  if_any("ram_used_mib", it.ram_used_mib);
  if_any("peak_ram_mib", it.peak_ram_mib);
}

void fields(auto& io, HostView& it) {
  io("cpus", it.cpus);
  io("cpus_booked", it.cpus_booked);
  io("ram_mib", it.ram_mib);
  io("ram_booked_mib", it.ram_booked_mib);
}

void fields(auto& io, JobView& it) {
  io("id", it.id);
  io("user", it.user);
  io("uid", it.uid);
  io("state", it.state);
  io("phase", it.phase);
  io("place", it.place);
  io("parent", it.parent);
  io("name", it.name);
  io("command", it.command);
  io("count", it.count);
  io("gpus", it.gpus);
  io("cards", it.gpu_names);
  io("port", it.port);
  io("fenced", it.fenced);
  io("simulated", it.simulated);
  io("exit_code", it.exit_code);
  io("reason", it.reason);
  io("time_limit_s", it.time_limit);
  io("submitted_at", it.submitted_at);
  io("started_at", it.started_at);
  io("ended_at", it.ended_at);
  io("kind", it.kind);
  io("peak_memory_mib", it.peak_memory_mib);
  io("mean_utilization", it.mean_utilization);
  fields(io, it.host);
  fields(io, it.expected);
  if (!it.expected_gpus.empty() || io.kReads) io("expected_cards", it.expected_gpus);
  if (it.expected_end || io.kReads) io("expected_end", it.expected_end);
  io("agent", it.agent);
  io("priority", it.priority);
  io("share_mib", it.share_mib);
  io("held", it.held);
  io("preemptible", it.preemptible);
  io("attempt", it.attempt);
  io("sweep", it.sweep);
  fields(io, it.task);
  io("directory", it.directory);
  io("stdout_path", it.stdout_path);
  io("stderr_path", it.stderr_path);
  io("terminal", it.terminal);
  if (it.request || io.kReads) io("request", it.request);
  if (!it.earlier_attempts.empty() || io.kReads) io("earlier_attempts", it.earlier_attempts);
  if (!it.stderr_tail.empty()) io("stderr_tail", it.stderr_tail);
  io("tasks", it.tasks);
  if (it.tasks || io.kReads) io("first_task", it.first_task);
  if (it.nodes || io.kReads) io("nodes", it.nodes);
}

void fields(auto& io, ProcessView& it) {
  io("pid", it.pid);
  io("name", it.name);
  io("user", it.user);
  io("memory_mib", it.memory_mib);
  io("job", it.job);
  io("outside_since", it.outside_since);
}

void fields(auto& io, GpuView& it) {
  fields(io, it.names);
  io("name", it.model);
  io("mig", it.mig);
  io("idle_s", it.idle);
  if (it.node || io.kReads) io("node", it.node);
  io("state", it.state);
  io("reason", it.reason);
  io("jobs", it.jobs);
  io("memory_mib", it.memory_mib);
  io("memory_used_mib", it.memory_used_mib);
  io("utilization", it.utilization);
  io("processes", it.processes);
}

void fields(auto& io, Freshness& it) {
  io("stale", it.stale);
  io("stale_reason", it.reason);
  io("driver_slow", it.slow);
}

/// All but the jobs, which the daemon writes one at a time.
void machine_fields(auto& io, Overview& it) {
  io("gpus", it.gpus);
  io("simulated", it.simulated);
  io("fence", it.fence);
  io("lock", it.lock);
  io("queued", it.queued);
  fields(io, it.freshness);
  io("trouble", it.last_error);
  if (it.host || io.kReads) io("host", it.host);
}

void fields(auto& io, Overview& it) {
  machine_fields(io, it);
  io("jobs", it.jobs);
  if (it.table || io.kReads) io("table", it.table);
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
}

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

void fields(auto& io, OwnGpu& it) {
  io("local", it.local);
  fields(io, it.names);
}

void fields(auto& io, OwnGpus& it) {
  io("source", it.source);
  io("how", it.how);
  io("notes", it.notes);
  io("job", it.job);
  io("simulated", it.simulated);
  io("gpus", it.gpus);
}

void fields(auto& io, OverviewRequest& it) {
  io("table", it.table);
  io("most_queued", it.most_queued);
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

void fields(auto& io, BookingView& it) {
  io("id", it.id);
  io("name", it.name);
  io("user", it.user);
  io("has_begun", it.has_begun);
  io("from", it.from);
  io("until", it.until);
  io("count", it.count);
  io("gpus", it.gpus);
  io("share_mib", it.share_mib);
  if (it.nodes || io.kReads) io("nodes", it.nodes);
}

void fields(auto& io, Calendar& it) {
  io("bookings", it.bookings);
  io("simulated", it.simulated);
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
  if (it.user || io.kReads) io("user", it.user);
  if (it.agent || io.kReads) io("agent", it.agent);
  if (it.uuid || io.kReads) io("gpu", it.gpu);
  if (it.uuid || io.kReads) io("uuid", it.uuid);
  if (it.at || io.kReads) io("at", it.at);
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
}

void fields(auto& io, SubmitRequest& it) {
  fields(io, it.job);
  fields(io, it.submitter);
}

void fields(auto& io, RerunRequest& it) {
  io("job", it.job);
  fields(io, it.submitter);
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
  if (!it.notes.empty() || io.kReads) io("notes", it.notes);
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
}

void fields(auto& io, SpawnOrder& it) {
  io("job", it.job);
  io("identity", it.identity);
  io("socket", it.socket);
  io("has_cgroup", it.has_cgroup);
  io("only_try_paths", it.only_try_paths);
}

void fields(auto& io, MailServer& it) {
  io("url", it.url);
  io("starttls", it.starttls);
  io("username", it.username);
  io("password", it.password);
  io("ca_file", it.ca_file);
  io("sendmail", it.sendmail);
  io("from", it.from);
}

void fields(auto& io, Delivery& it) {
  io("channel", it.channel);
  io("recipient", it.recipient);
  io("mail", it.mail);
  io("subject", it.subject);
  io("body", it.body);
}

void fields(auto& io, DeliveryResult& it) {
  io("error", it.error);
  io("permanent", it.permanent);
  io("retry_after_s", it.retry_after);
}

void fields(auto& io, WebhookPayload& it) {
  io("event", it.event);
  io("host", it.host);
  io("text", it.text);
  io("job", it.job);
}

void fields(auto& io, SlackPayload& it) {
  io("text", it.text);
  io("mrkdwn", it.mrkdwn);
}

}  // namespace gl::protocol
