#pragma once

// The JSON name of every member. Clients rely on these: add to them, and never rename or remove.

#include <type_traits>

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

void fields(auto& io, GpuNames& it) {
  io("index", it.index);
  io("uuid", it.uuid);
  io("minor", it.minor);
  io("pci", it.pci);
  io("path", it.path);
}

void fields(auto& io, GpuProcess& it) {
  io("pid", it.pid);
  io("memory", it.memory);
  io("compute", it.compute);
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
}

void fields(auto& io, Reading& it) { io("gpus", it.gpus); }

void fields(auto& io, Request& it) {
  io("count", it.count);
  io("ids", it.ids);
  io("within", it.within);
  io("memory_bytes", it.memory);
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
  io("cards", it.cards);
  io("port", it.port);
  io("fenced", it.fenced);
  io("simulated", it.simulated);
  io("exit_code", it.exit_code);
  io("reason", it.reason);
  io("time_limit_s", it.time_limit);
  io("submitted_at", it.submitted_at);
  io("started_at", it.started_at);
  io("ended_at", it.ended_at);
}

void fields(auto& io, ProcessView& it) {
  io("pid", it.pid);
  io("name", it.name);
  io("user", it.user);
  io("memory_mib", it.memory_mib);
}

void fields(auto& io, GpuView& it) {
  fields(io, it.names);
  io("name", it.model);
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
}

void fields(auto& io, Overview& it) {
  io("gpus", it.gpus);
  io("jobs", it.jobs);
  io("simulated", it.simulated);
  io("fence", it.fence);
  fields(io, it.freshness);
}

void fields(auto& io, LeaseRequest& it) {
  io("count", it.count);
  io("ids", it.ids);
  io("wait", it.wait);
}

void fields(auto& io, ShowRequest& it) { io("job", it.job); }

void fields(auto& io, KillRequest& it) {
  io("jobs", it.jobs);
  io("any_user", it.any_user);
}

void fields(auto& io, RunRequest& it) {
  fields(io, it.request);
  io("name", it.name);
  io("command", it.command);
  io("time_limit_s", it.time_limit);
  io("leftovers", it.leftovers);
  io("wait", it.wait);
  io("updates", it.updates);
  io("in_place", it.in_place);
}

void fields(auto& io, ResumeRequest& it) {
  io("job", it.job);
  io("updates", it.updates);
}

void fields(auto& io, WithdrawRequest& it) { io("reason", it.reason); }

void fields(auto& io, FinishRequest& it) {
  io("job", it.job);
  io("exit_code", it.exit_code);
  io("reason", it.reason);
  io("tree_empty", it.tree_empty);
}

void fields(auto& io, LeaseReply& it) {
  io("lease", it.lease);
  io("ids", it.ids);
}

void fields(auto& io, LeaseTable& it) { io("leases", it.leases); }

void fields(auto& io, DeviceFile& it) {
  io("index", it.index);
  io("path", it.path);
}

void fields(auto& io, MachineReply& it) {
  io("version", it.version);
  io("release", it.release);
  io("simulated", it.simulated);
  io("gpus", it.gpus);
  io("files", it.files);
}

void fields(auto& io, KillResult& it) {
  io("id", it.id);
  io("state", it.state);
  io("error", it.error);
}

void fields(auto& io, KillReply& it) {
  io("jobs", it.jobs);
  fields(io, it.freshness);
}

void fields(auto& io, KillReport& it) {
  fields(io, it.reply);
  if (it.error) io("error", it.error);
}

void fields(auto& io, Queued& it) {
  io("job", it.job);
  io("place", it.place);
  io("reason", it.reason);
  io("simulated", it.simulated);
  io("files", it.files);
}

void fields(auto& io, Granted& it) {
  io("job", it.job);
  io("gpus", it.gpus);
  io("port", it.port);
  io("mark", it.mark);
  io("fenced", it.fenced);
  io("simulated", it.simulated);
  io("indices_in_doubt", it.indices_in_doubt);
  io("files", it.files);
}

void fields(auto& io, SignalTree& it) {
  io("signal", it.signal);
  io("helpers", it.helpers);
}

void fields(auto& io, StoppingLeftovers& it) { io("processes", it.processes); }

void fields(auto& io, Done& it) {
  io("outcome", it.outcome);
  io("reason", it.reason);
  io("leftovers", it.leftovers);
}

void fields(auto& io, OwnGpu& it) {
  io("local", it.local);
  fields(io, it.names);
}

void fields(auto& io, OwnGpus& it) {
  io("source", it.source);
  io("job", it.job);
  io("simulated", it.simulated);
  io("gpus", it.gpus);
}

}  // namespace gl::protocol
