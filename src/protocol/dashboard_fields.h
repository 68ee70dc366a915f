#pragma once

// The JSON names of searches, timelines and a job's use over time.
// Clients rely on these, and the database holds the last: add to them, and never rename or remove.

#include "protocol/messages.h"
#include "protocol/view_fields.h"

namespace gl::protocol {

void fields(auto& io, SearchRequest& it) {
  io("text", it.text);
  io("user", it.user);
  io("sweep", it.sweep);
  io("skip", it.skip);
  io("limit", it.limit);
}

void fields(auto& io, SearchReply& it) {
  io("jobs", it.jobs);
  io("queued_rows", it.queued_rows);
  io("users", it.users);
}

void fields(auto& io, PastRequest& it) { io("since", it.since); }

void fields(auto& io, Span& it) {
  io("kind", it.kind);
  io("from", it.from);
  io("to", it.to);
  if_any(io, "jobs", it.jobs);
  if_any(io, "job", it.job);
  if_any(io, "sweep", it.sweep);
  if_any(io, "uid", it.uid);
  unless_empty(io, "user", it.user);
  if_any(io, "shared", it.shared);
  if_any(io, "preemptible", it.preemptible);
  if_any(io, "no_limit", it.no_limit);
  unless_empty(io, "reason", it.reason);
}

void fields(auto& io, NextFree& it) {
  io("count", it.count);
  unless_empty(io, "mig", it.mig);
  io("from", it.from);
  io("until", it.until);
  io("for_a_day", it.for_a_day);
  unless_empty(io, "reason", it.reason);
}

void fields(auto& io, Plan& it) {
  io("now", it.now);
  io("lanes", it.lanes);
  io("next_free", it.next_free);
  io("passed", it.passed);
  io("unplanned", it.unplanned);
  io("queue_end", it.queue_end);
}

void fields(auto& io, Past& it) { io("lanes", it.lanes); }

void fields(auto& io, GpuUseRequest& it) { io("job", it.job); }

void fields(auto& io, GpuUse& it) {
  io("gpu", it.gpu);
  io("utilization", it.utilization);
  io("memory_mib", it.memory_mib);
}

void fields(auto& io, UseSeries& it) {
  io("from", it.from);
  io("step_s", it.step);
  io("gpus", it.gpus);
}

}  // namespace gl::protocol
