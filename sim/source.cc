#include "source.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <thread>

#include "os/files.h"
#include "os/process.h"
#include "protocol/probe.h"

namespace gl::sim {
namespace {

Result<> load_if_changed(const std::string& source) {
  State& now = state();
  const auto count = to_integer<int>(source);
  const auto text = count ? source : os::read_file(source);
  if (!text)
    return fail(Code::kUsage, "{}; give a number of GPUs or a machine file", os::error_text());
  if (text == now.text) return {};
  auto machine = count ? numbered_machine(*count) : parse_machine(*text);
  if (!machine) return pass_on(machine);
  if (hardware_of(*machine) != hardware_of(now.machine)) ++now.changes;
  // Copied into the same storage, as a handle is a pointer and must stay valid.
  now.machine.gpus.reserve(kMostGpus);
  now.machine = *machine;
  now.text = text;
  return {};
}

}  // namespace

State& state() {
  static State instance;
  return instance;
}

void spend_call(std::string_view call, const SimulatedGpu& gpu) {
  const Machine& machine = state().machine;
  if (!machine.call_log.empty()) {
    os::write_all(os::open_file(machine.call_log, O_WRONLY | O_APPEND | O_NOFOLLOW).get(),
                  formatted("{} {}\n", call, gpu.uuid));
  }
  const double ms = call == "processes" ? machine.latency.processes : machine.latency.other;
  if (ms == 0) return;
  ::prctl(PR_SET_TIMERSLACK, 1);  // The kernel would add up to 0.05 ms.
  std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(ms));
}

bool follow_source() {
  static const std::string source = os::environment_value(protocol::kSimulateVariable).value_or("");
  for (;;) {
    if (const auto loaded = load_if_changed(source); !loaded) {
      state().error = formatted("--simulate {}: {}", printable(source), loaded.error().message);
      return false;
    }
    if (!state().machine.hang) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace gl::sim
