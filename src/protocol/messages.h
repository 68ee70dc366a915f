#pragma once

// The messages of the daemon's socket. docs/developers/protocol.md describes them for other
// clients.

#include <string_view>

#include "protocol/replies.h"
#include "protocol/requests.h"
#include "protocol/supervisor_events.h"

namespace gl::protocol {

constexpr const char* kMachineSocket = "/var/run/gpu-lease.sock";
constexpr const char* kMachineConfig = "/etc/gpu-lease/config.toml";

constexpr bool is_machine_socket(std::string_view path) {
  return path == kMachineSocket || path == "/run/gpu-lease.sock";
}

}  // namespace gl::protocol
