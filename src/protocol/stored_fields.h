#pragma once

// The JSON names of what the daemon stores. Later releases read these, so they never change.

#include "model/facts.h"

namespace gl::protocol {

void fields(auto& io, Outage& it) {
  io("state", it.state);
  io("reason", it.reason);
}

void fields(auto& io, Downtime& it) {
  io("gpu", it.gpu);
  fields(io, it.outage);
  io("from", it.from);
  io("to", it.to);
}

void fields(auto& io, UserGroups& it) {
  io("uid", it.uid);
  io("groups", it.groups);
}

void fields(auto& io, GpuTime& it) {
  io("uid", it.uid);
  io("agent", it.agent);
  io("gpu_ms", it.gpu_ms);
  io("at", it.at);
}

void fields(auto& io, RunLengths& it) {
  io("level", it.level);
  io("key", it.key);
  io("lengths_s", it.lengths);
}

void fields(auto& io, FileAccess& it) {
  io("owner", it.owner);
  io("group", it.group);
  io("acl", it.acl);
}

void fields(auto& io, Promise& it) { io("job", it.job); }

void fields(auto& io, MeterReading& it) { io("until", it.until); }

void fields(auto& io, ExternalTask& it) {
  io("group", it.group);
  io("keeper", it.keeper.pid);
  io("keeper_start", it.keeper.start_ticks);
  io("folder", it.folder);
}

void fields(auto& io, ExternalTasks& it) { io("tasks", it.tasks); }

}  // namespace gl::protocol
