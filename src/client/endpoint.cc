#include "client/endpoint.h"

#include "os/files.h"
#include "os/host_name.h"
#include "os/process.h"
#include "os/spawn.h"
#include "protocol/config_files.h"
#include "protocol/messages.h"
#include "protocol/probe.h"

namespace gl::cli {
namespace {

/// A daemon that is down has left its lock file, and one that a sandbox hides gives an error
/// other than "no such file". Neither may be replaced by a second daemon for the same GPUs.
bool machine_daemon_is_installed() {
  const std::string socket = protocol::kMachineSocket;
  for (const std::string& path :
       {socket, socket + ".lock", std::string(protocol::kMachineConfig)}) {
    if (os::exists(path) || errno != ENOENT) return true;
  }
  return false;
}

/// The client has no TOML parser, to start faster, so it looks for this one line.
OptionalText configured_backend() {
  for (const std::string& file :
       {protocol::personal_config(), std::string(protocol::kMachineConfig)}) {
    for (const std::string& line : split(os::read_file(file).value_or(""), "\n")) {
      const Strings words = split(line.substr(0, line.find('#')), " \t\r=\"'");
      if (words.size() == 2 && (words[0] == "backend" || words[0] == "cluster.backend"))
        return words[1];
    }
  }
  return std::nullopt;
}

std::optional<std::string> home_folder() {
  if (auto home = os::environment_value("HOME")) return home;
  // The client is static, so it cannot ask the name service.
  for (const std::string& line : split(os::read_file("/etc/passwd").value_or(""), "\n")) {
    const Strings fields = split(line, ":");
    if (fields.size() >= 6 && fields[2] == std::to_string(::geteuid())) {
      return fields[fields.size() - 2];
    }
  }
  return std::nullopt;
}

/// Not under XDG_RUNTIME_DIR, which cron lacks and a logout removes. Homes may be shared between
/// hosts, and a simulated machine must never answer for the real one, so each has its own folder.
Result<std::string> personal_folder(const OptionalText& simulate) {
  auto state = os::environment_value("XDG_STATE_HOME");
  if (!state || !state->starts_with('/')) {
    const auto home = home_folder();
    if (!home) {
      return fail(Code::kNoDaemon,
                  "no daemon is installed, and a personal one has nowhere to keep its state; set "
                  "HOME or XDG_STATE_HOME");
    }
    state = *home + "/.local/state";
  }
  std::string folder = formatted("{}/gpu-lease/{}-{}", *state, os::host_name(), ::geteuid());
  if (simulate) {
    folder += "-simulated-" + (to_integer<int>(*simulate) ? *simulate : fingerprint(*simulate));
  }
  return folder;
}

}  // namespace

std::vector<Option> EndpointOptions::after(std::vector<Option> own) {
  own.push_back({"--socket", "PATH", "The daemon's socket (or GPU_LEASE_SOCKET)", &socket});
  own.push_back({"--simulate", "N|FILE", "Use a personal daemon with simulated GPUs", &simulate});
  return own;
}

OptionalText named_socket(const OptionalText& flag) {
  return flag ? flag : os::environment_value("GPU_LEASE_SOCKET");
}

OptionalText simulated_machine(const OptionalText& flag) {
  auto source = flag ? flag : os::environment_value(protocol::kSimulateVariable);
  if (!source || to_integer<int>(*source)) return source;
  return os::absolute_path(*source);
}

static Result<Endpoint> locate(const EndpointOptions& options) {
  auto socket = named_socket(options.socket);
  auto backend =
      options.socket || options.simulate ? "local" : os::environment_value("GPU_LEASE_BACKEND");
  if (!backend && !socket) backend = configured_backend();
  if (backend == "slurm") {
    const auto program = os::find_companion("gpu-lease-slurm");
    if (!program) return pass_on(program);
    return Endpoint{.back_end = *program};
  }
  if (backend && backend != "local")
    return fail(Code::kUsage, "the back end {} is unknown; use local or slurm",
                quoted_value(*backend));
  if (!socket && machine_daemon_is_installed()) socket = protocol::kMachineSocket;
  if (socket && !options.simulate) {
    return Endpoint{.socket = *socket,
                    .flags = options.socket ? " " + shell_words({"--socket", *socket}) : ""};
  }

  const auto simulate = simulated_machine(options.simulate);
  const auto folder = personal_folder(simulate);
  if (!folder) return pass_on(folder);
  const std::string personal = *folder + "/daemon.sock";
  if (socket && socket != personal) {
    return fail(Code::kUsage,
                "--simulate is for a personal daemon, but the daemon at {} is in charge here; drop "
                "the flag, or start 'gpu-lease daemon PATH --simulate N' and use --socket PATH",
                *socket);
  }
  return Endpoint{
      .socket = personal,
      .personal = true,
      .simulate = simulate,
      .flags = options.simulate ? " " + shell_words({"--simulate", *options.simulate}) : ""};
}

Result<Endpoint> find_endpoint(const EndpointOptions& options) {
  auto endpoint = locate(options);
  // Slurm's tools take seconds over any answer, and its back end keeps the time itself.
  if (endpoint && endpoint->back_end.empty()) endpoint->deadline = options.deadline;
  return endpoint;
}

}  // namespace gl::cli
