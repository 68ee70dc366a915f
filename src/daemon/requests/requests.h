#pragma once

#include <string>

#include "daemon/daemon.h"
#include "protocol/codec.h"

namespace gl::daemon {

constexpr const char* kInForceButUnstored = "it is in force, but a restart could undo it: ";

struct Call {
  Daemon& daemon;
  Connection& client;
  int writer;  ///< The pid that wrote the request.
};

/// What shows that the caller is in a container, whose user and group ids prove nothing on the
/// host. Empty if it is not, or if the daemon has no power to lend or is told to trust containers.
std::string container_of_caller(const Call& call);

/// Root, the user that the daemon runs as, or a member of the configured group; on the host.
bool is_admin(const Call& call);
/// Fails for anyone else, saying that only an admin may `act`.
Result<> require_admin(const Call& call, std::string_view act);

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
void handle(const Call& call, const protocol::UnstoredStop& request);
void handle(const Call& call, const protocol::FinishRequest& request);
void handle(const Call& call, const protocol::BeginRequest& request);
void handle(const Call& call, const protocol::SubmitRequest& request);
void handle(const Call& call, const protocol::RerunRequest& request);
void handle(const Call& call, const protocol::HoldRequest& request);
void handle(const Call& call, const protocol::ExtendRequest& request);
void handle(const Call& call, const protocol::WaitRequest& request);
void handle(const Call& call, const protocol::HistoryRequest& request);
void handle(const Call& call, const protocol::NotifyTestRequest& request);
void handle(const Call& call, const protocol::PriorityRequest& request);
void handle(const Call& call, const protocol::PromoteRequest& request);
void handle(const Call& call, const protocol::ReloadRequest& request);
void handle(const Call& call, const protocol::ReserveRequest& request);
void handle(const Call& call, const protocol::DrainRequest& request);
void handle(const Call& call, const protocol::AdoptRequest& request);
void handle(const Call& call, const protocol::DoctorRequest& request);
void handle(const Call& call, const protocol::EventsRequest& request);
void handle(const Call& call, const protocol::UsageRequest& request);
void handle(const Call& call, const protocol::ExternalRequest& request);

}  // namespace gl::daemon
