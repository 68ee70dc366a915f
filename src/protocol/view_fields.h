#pragma once

// The JSON names of jobs and GPUs as clients see them.
// Clients rely on these: add to them, and never rename or remove.

#include "protocol/views.h"

namespace gl::protocol {

/// For a member that is left out when it has no value.
void if_any(auto& io, const char* key, auto& value) {
  if (value || io.kReads) io(key, value);
}

void unless_empty(auto& io, const char* key, auto& value) {
  if (!value.empty() || io.kReads) io(key, value);
}

void fields(auto& io, Error& it) {
  io("code", it.code);
  io("message", it.message);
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

void fields(auto& io, JobRequest& it) { each_field(it, Scope::kSubmit, io); }

void fields(auto& io, Task& it) {
  io("task_index", it.index);
  io("params", it.params);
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
  if_any(io, "likely_start", it.likely);
  if_any(io, "latest_start", it.latest);
}

/// Each is left out if it has no value, as most of a long queue has none.
void fields(auto& io, JobHostView& it) {
  if_any(io, "cpus", it.cpus);
  if_any(io, "cores", it.cores);
  if_any(io, "ram_mib", it.ram_mib);
  if_any(io, "cpus_used", it.cpus_used);
  if_any(io, "peak_cpus_used", it.peak_cpus_used);
  if_any(io, "cpu_time_s", it.cpu_time);
  if_any(io, "ram_used_mib", it.ram_used_mib);
  if_any(io, "peak_ram_mib", it.peak_ram_mib);
}

void fields(auto& io, HostView& it) {
  io("cpus", it.cpus);
  io("cpus_booked", it.cpus_booked);
  io("ram_mib", it.ram_mib);
  io("ram_booked_mib", it.ram_booked_mib);
}

void fields(auto& io, Snapshot& it) {
  io("snapshot", it.folder);
  io("commit", it.commit);
  io("uncommitted", it.uncommitted);
}

void fields(auto& io, SweepProgress& it) {
  if_any(io, "tasks_ended", it.ended);
  if_any(io, "tasks_succeeded", it.succeeded);
  if_any(io, "tasks_running", it.running);
}

void fields(auto& io, FailedTask& it) {
  io("id", it.id);
  fields(io, it.task);
  io("label", it.label);
  io("state", it.state);
  io("exit_code", it.exit_code);
  io("reason", it.reason);
  unless_empty(io, "last_error", it.last_error);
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
  unless_empty(io, "filled_command", it.filled_command);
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
  if_any(io, "limit_at", it.limit_at);
  unless_empty(io, "expected_cards", it.expected_gpus);
  if_any(io, "expected_end", it.expected_end);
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
  if (!it.snapshot.folder.empty() || io.kReads) fields(io, it.snapshot);
  unless_empty(io, "slurm_labels", it.slurm_labels);
  if_any(io, "pid", it.pid);
  if_any(io, "log_cap_bytes", it.log_cap);
  if_any(io, "request", it.request);
  unless_empty(io, "earlier_attempts", it.earlier_attempts);
  if (!it.stderr_tail.empty()) io("stderr_tail", it.stderr_tail);
  io("tasks", it.tasks);
  if (it.tasks || io.kReads) io("first_task", it.first_task);
  if (it.tasks || io.kReads) fields(io, it.progress);
  unless_empty(io, "failed_tasks", it.failed_tasks);
  if_any(io, "nodes", it.nodes);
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
  if_any(io, "node", it.node);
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
  if_any(io, "unlisted", it.unlisted);
  fields(io, it.freshness);
  io("trouble", it.last_error);
  if_any(io, "host", it.host);
}

void fields(auto& io, Overview& it) {
  machine_fields(io, it);
  io("jobs", it.jobs);
  if_any(io, "table", it.table);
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
  if_any(io, "nodes", it.nodes);
}

void fields(auto& io, Calendar& it) {
  io("bookings", it.bookings);
  io("simulated", it.simulated);
}

}  // namespace gl::protocol
