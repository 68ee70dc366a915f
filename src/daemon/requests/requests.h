#pragma once

#include <string>

#include "daemon/daemon.h"
#include "protocol/codec.h"

namespace gl::daemon {

struct Call {
  Daemon& daemon;
  Connection& client;
  int writer;  ///< The pid that wrote the request.
};

/// Decodes one line from a client and handles it.
void handle_line(const Call& call, const std::string& line);

void handle(const Call& call, const protocol::LeaseRequest& request);
void handle(const Call& call, const protocol::LeaseTableRequest& request);
void handle(const Call& call, const protocol::MachineRequest& request);
void handle(const Call& call, const protocol::OverviewRequest& request);
void handle(const Call& call, const protocol::ShowRequest& request);
void handle(const Call& call, const protocol::KillRequest& request);
void handle(const Call& call, const protocol::RunRequest& request);
void handle(const Call& call, const protocol::ResumeRequest& request);
void handle(const Call& call, const protocol::WithdrawRequest& request);
void handle(const Call& call, const protocol::FinishRequest& request);

}  // namespace gl::daemon
