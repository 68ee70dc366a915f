// The probe: the only process that calls the driver, so that the daemon never waits for it.

#include <sys/prctl.h>

#include <csignal>
#include <functional>

#include "gpu/amd_reader.h"
#include "gpu/cuda_cards.h"
#include "gpu/nvidia_reader.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "protocol/probe.h"

namespace gl {
namespace {

using Read = std::function<Result<Reading>(bool with_utilization)>;

Result<std::string> library_path(const char* real) {
  if (!os::environment_value(protocol::kSimulateVariable)) return real;
  return os::find_companion("libgpu-lease-sim.so");
}

Read amd_driver(const std::string& root) {
  return [root](bool /*with_utilization*/) -> Result<Reading> {
    Reading reading{read_amd_cards(root)};
    if (reading.gpus.empty()) return fail(Code::kNoGpu, "{}/sys/class/kfd lists no GPU", root);
    return reading;
  };
}

Result<Read> find_driver() {
  const auto simulated = os::environment_value(protocol::kSimulateVariable);
  if (simulated && os::exists(*simulated + "/sys")) return amd_driver(*simulated);
  const auto path = library_path(nvml::kDriverLibrary);
  const auto library = path ? nvml::Library::load(*path) : pass_on(path);
  if (!library && !simulated && library.error().code == Code::kNoGpu) {
    if (!read_amd_cards("").empty()) return amd_driver("");
    return fail(Code::kNoGpu, "{}, and found no AMD GPU in /sys/class/kfd",
                library.error().message);
  }
  if (!library) return pass_on(library);
  return [loaded = *library, reader = NvidiaReader(*library),
          first = true](bool with_utilization) mutable -> Result<Reading> {
    // This process would go on working with the old library while every new job fails. The
    // daemon starts another probe, which meets what they would.
    if (!std::exchange(first, false) && loaded.is_replaced()) ::_exit(0);
    auto gpus = reader.read(with_utilization);
    if (!gpus) return pass_on(gpus);
    return Reading{std::move(*gpus), reader.take_xids()};
  };
}

/// Answers until the daemon goes, or a failure calls for a fresh start of NVML.
Result<> serve(const os::Fd& daemon) {
  const auto read = find_driver();
  if (!read) return pass_on(read);
  Reading last;
  for (char request = 0; ::read(daemon.get(), &request, 1) == 1;) {
    auto reading = (*read)(request == protocol::kFullReading);
    if (!reading) return pass_on(reading);
    const bool changed = reading->gpus != last.gpus || !reading->xids.empty();
    last = std::move(*reading);
    if (!os::write_all(daemon.get(), changed ? protocol::encode_reply(last) : "\n")) break;
  }
  return {};
}

int print_cuda_cards() {
  const auto path = library_path("libcuda.so.1");
  const auto uuids = path ? list_cuda_cards(*path) : pass_on(path);
  os::write_all(STDOUT_FILENO, (uuids ? join(*uuids, "\n") : uuids.error().message) + "\n");
  return uuids ? 0 : 1;
}

}  // namespace
}  // namespace gl

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == gl::protocol::kListCudaArgument)
    return gl::print_cuda_cards();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // A hung probe would not notice its socket closing.
  const gl::os::Fd daemon(STDIN_FILENO);
  const auto served = gl::serve(daemon);
  if (!served) gl::os::write_all(daemon.get(), gl::protocol::encode_error(served.error()));
  return served ? 0 : 1;
}
