
#include <fcntl.h>

#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "launch/visibility.h"
#include "os/capture.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/spawn.h"
#include "protocol/probe.h"
#include "term/output.h"
#include "term/table.h"

namespace gl::cli {
namespace {

using protocol::Finding;
using protocol::Level;

/// Our messages say what is wrong, and after the last semicolon what to do.
Finding from_error(const char* check, const Error& error) {
  const size_t cut = error.message.rfind("; ");
  if (cut == std::string::npos)
    return {check, Level::kFailure, error.message, "see the daemon's log"};
  return {check, Level::kFailure, error.message.substr(0, cut), error.message.substr(cut + 2)};
}

struct Trial {
  int status = kExitOwnFailure;
  Strings lines;
};

/// Leases the GPU to the probe, which lists what CUDA shows it.
Result<Trial> try_gpu(const Endpoint& endpoint, const protocol::MachineReply& machine,
                      const GpuNames& gpu, const Strings& wrapper) {
  const auto client = os::find_companion("gpu-lease");
  const auto probe = os::find_companion("gpu-lease-probe");
  if (!client || !probe) return pass_on(client ? probe : client);
  Strings command{
      *client,    "run",
      "--socket", endpoint.socket,
      "--ids",    gpu.uuid,
      "--time",   "1m",
      "--name",   "doctor",
      "--env",    formatted("{}={}", protocol::kSimulateVariable, machine.simulation.value_or("")),
      "--"};
  command.insert(command.end(), wrapper.begin(), wrapper.end());
  command.insert(command.end(), {*probe, protocol::kListCudaArgument});
  const auto ran = os::capture(command, os::own_environment(), "", std::chrono::seconds(90));
  if (!ran) return pass_on(ran);
  return Trial{ran->status, split(ran->output + ran->errors, "\n")};
}

Finding check_gpu(const Endpoint& endpoint, const protocol::MachineReply& machine,
                  const GpuNames& gpu, bool fence) {
  const auto finding = [&](Level level, const std::string& text, const char* fix = nullptr) {
    return Finding{"hardware", level, formatted("GPU {} {}", gpu.index, text),
                   fix != nullptr ? std::optional<std::string>(fix) : std::nullopt};
  };
  if (gpu.is_amd())
    return finding(Level::kNote, "is AMD's, which CUDA cannot check", "gpu-lease run -- rocminfo");
  const Strings own{lower(gpu.uuid.substr(std::min<size_t>(4, gpu.uuid.size())))};
  const auto masked = try_gpu(endpoint, machine, gpu, {});
  if (!masked) return from_error("hardware", masked.error());
  if (masked->status == exit_status_for(Code::kBusy))
    return finding(Level::kWarning, "is not free, and was not checked",
                   "try again when 'gpuq status' shows it free");
  if (masked->status != 0)
    return finding(Level::kFailure, "could not be checked: " + join(masked->lines, " "),
                   "make a CUDA program work without a lease first");
  if (masked->lines != own)
    return finding(Level::kFailure,
                   formatted("is {}, but its job sees [{}]", gpu.uuid, join(masked->lines, ", ")),
                   "drain the machine, and report this with the output of nvidia-smi -L");
  // Without the variable, CUDA would choose among a GPU's slices by the capability nodes alone.
  const auto bare = fence && !gpu.uuid.starts_with("MIG-")
                        ? try_gpu(endpoint, machine, gpu, {"env", "-u", "CUDA_VISIBLE_DEVICES"})
                        : Trial();
  if (!bare || bare->status != 0) return finding(Level::kOk, "shows its job exactly " + gpu.uuid);
  if (bare->lines != own)
    return finding(Level::kFailure,
                   formatted("has a job that sees {} once it unsets CUDA_VISIBLE_DEVICES",
                             counted(bare->lines.size(), "GPU")),
                   "run this from the host; if it stays so, the fence does not hold here");
  return finding(
      Level::kOk,
      formatted("shows its job exactly {}, even without CUDA_VISIBLE_DEVICES", gpu.uuid));
}

std::vector<Finding> examine(const EndpointOptions& options, bool hardware) {
  const auto endpoint = find_endpoint(options);
  auto link = endpoint ? DaemonLink::connect(*endpoint) : pass_on(endpoint);
  const auto answer =
      link ? link->ask<protocol::Findings>(protocol::DoctorRequest{}) : pass_on(link);
  if (!answer)
    return {from_error(answer.error().code == Code::kNoGpu ? "driver" : "socket", answer.error())};
  std::vector<Finding> findings{
      {"socket", Level::kOk, "the daemon answers at " + endpoint->socket}};
  if (endpoint->personal)
    findings[0] = {"socket", Level::kNote,
                   "a personal daemon, which knows nothing of other users' queues",
                   "to share the machine, install the package"};
  findings.insert(findings.end(), answer->findings.begin(), answer->findings.end());

  const auto machine = link->ask<protocol::MachineReply>(protocol::MachineRequest{});
  if (!machine) return findings;
  if (const auto seen = launch::check_any_reachable(machine->files); !seen)
    findings.push_back(from_error("devices", seen.error()));
  const bool fence = std::all_of(findings.begin(), findings.end(), [](const Finding& one) {
    return one.check != "fence" || one.level == Level::kOk;
  });
  for (const GpuNames& gpu : hardware ? machine->gpus : std::vector<GpuNames>())
    findings.push_back(check_gpu(*endpoint, *machine, gpu, fence));
  return findings;
}

/// The machine that a running daemon simulates, if it does. No daemon is started for this.
OptionalText simulation_in_use(EndpointOptions options) {
  if (auto own = simulated_machine(options.simulate)) return own;
  options.deadline = os::monotonic_time() + 3 * kShortestPatience;
  auto endpoint = find_endpoint(options);
  if (!endpoint || !endpoint->back_end.empty()) return std::nullopt;
  endpoint->personal = false;
  const auto machine = ask_daemon<protocol::MachineReply>(*endpoint, protocol::MachineRequest{});
  return machine ? machine->simulation : std::nullopt;
}

Result<> capture_machine(const EndpointOptions& options, const std::string& path) {
  const auto probe = os::find_companion("gpu-lease-probe");
  if (!probe) return pass_on(probe);
  const auto machine =
      os::capture({*probe, protocol::kCaptureArgument},
                  protocol::probe_environment(os::own_environment(), simulation_in_use(options)),
                  "", std::chrono::minutes(4));
  if (!machine) return pass_on(machine);
  if (machine->status != 0)
    return fail(Code::kNoGpu, "nothing was captured: {}{}; it needs NVIDIA's driver",
                machine->output, machine->errors);
  const os::Fd file = os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (file && os::write_all(file.get(), machine->output)) return {};
  return fail(Code::kInternal, "{}; choose another file",
              os::cannot("write", path).value().message);
}

Finding capture(const EndpointOptions& options, const std::string& path) {
  if (const auto done = capture_machine(options, path); !done)
    return from_error("capture", done.error());
  return {"capture", Level::kOk,
          formatted("the driver's answers and call times are in {0}, which --simulate {0} replays",
                    path)};
}

}  // namespace

int doctor_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool hardware = false;
  OptionalText capture_file;
  bool json = false;
  const Syntax syntax{
      .command = "doctor",
      .synopsis = "[OPTIONS]",
      .about =
          "Check the socket, driver, cgroups, fence, lock and notifications, and give the fix "
          "for\neach finding. The exit status is 1 if any is a failure.",
      .examples = "doctor\ndoctor --hardware\ndoctor --capture machine.json",
      .options = endpoint.after(
          {{"--hardware", "", "Also lease each free GPU, and ask CUDA what the job sees",
            &hardware},
           {"--capture", "FILE", "Only record the driver's answers and call times, for --simulate",
            &capture_file},
           json_option(json)})};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  protocol::Findings report;
  if (!capture_file || hardware) report.findings = examine(endpoint, hardware);
  if (capture_file) report.findings.push_back(capture(endpoint, *capture_file));
  Table table;
  bool failed = false;
  for (const Finding& finding : report.findings) {
    failed = failed || finding.level == Level::kFailure;
    table.add_row({name_of(finding.level), finding.check, finding.text});
    if (finding.fix) table.add_row({"", "", "fix: " + *finding.fix});
  }
  print(json ? protocol::to_json(report) : table.render());
  return failed ? 1 : 0;
}

}  // namespace gl::cli
