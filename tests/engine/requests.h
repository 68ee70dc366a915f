// Stands in for daemon/requests/, whose handlers need sockets and ask the kernel who is calling.
// Each of these gives the engine what the real handler gives it.
#pragma once

#include "fake_link.h"
#include "world.h"

namespace gl::simulation {

struct Caller {
  std::shared_ptr<FakeLink> link;
  int pid = 0;
};

/// Calls back with the job once that is on disk, and never if it is refused.
void handle_submit(World& world, Job draft, const std::function<void(const Job&)>& acknowledge);
/// `draft` names the supervisor, its child and the job around them.
void handle_run(World& world, const Caller& caller, Job draft);

void handle(World& world, const Caller& caller, const protocol::BeginRequest& request);
void handle(World& world, const Caller& caller, const protocol::ResumeRequest& request);
void handle(World& world, const Caller& caller, const protocol::WithdrawRequest& request);
void handle(World& world, const Caller& caller, const protocol::UnstoredStop& request);
void handle(World& world, const Caller& caller, const protocol::FinishRequest& request);

}  // namespace gl::simulation
