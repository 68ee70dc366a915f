// The probe: the only process that calls the driver, so that the daemon never waits for it.

#include <sys/prctl.h>

#include <csignal>

#include "gpu/nvidia_reader.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "protocol/probe.h"

namespace gl {
namespace {

Result<nvml::Library> load_library() {
  if (!os::environment_value(protocol::kSimulateVariable)) {
    return nvml::Library::load(nvml::kDriverLibrary);
  }
  const auto simulator = os::find_companion("libgpu-lease-sim.so");
  if (!simulator) return pass_on(simulator);
  return nvml::Library::load(*simulator);
}

/// Answers until the daemon goes, or a failure calls for a fresh start of NVML.
Result<> serve(const os::Fd& daemon) {
  const auto library = load_library();
  if (!library) return pass_on(library);
  NvidiaReader reader(*library);
  Reading last;
  for (char request = 0; ::read(daemon.get(), &request, 1) == 1;) {
    auto gpus = reader.read(request == protocol::kFullReading);
    if (!gpus) return pass_on(gpus);
    const bool changed = *gpus != last.gpus;
    last.gpus = std::move(*gpus);
    if (!os::write_all(daemon.get(), changed ? protocol::encode_reply(last) : "\n")) break;
  }
  return {};
}

}  // namespace
}  // namespace gl

int main() {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // A hung probe would not notice its socket closing.
  const gl::os::Fd daemon(STDIN_FILENO);
  const auto served = gl::serve(daemon);
  if (!served) gl::os::write_all(daemon.get(), gl::protocol::encode_error(served.error()));
  return served ? 0 : 1;
}
