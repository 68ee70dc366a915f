// The probe: the only process that calls the driver, so that the daemon never waits for it.

#include <sys/prctl.h>

#include <csignal>
#include <functional>
#include <memory>

#include "gpu/amd_reader.h"
#include "gpu/capture.h"
#include "gpu/cuda_gpus.h"
#include "gpu/nvidia_reader.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "protocol/probe.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

/// The calls that the probe needs, for NVIDIA's driver or AMD's.
struct Driver {
  std::function<Result<std::vector<Gpu>>(const std::function<void()>& on_progress)> survey;
  /// Nothing if the machine needs another survey.
  std::function<std::optional<Gpu>(size_t position, Depth depth)> read;
  std::function<std::vector<Xid>()> take_xids = [] { return std::vector<Xid>(); };
};

Result<std::string> library_path(const char* real) {
  if (!os::environment_value(protocol::kSimulateVariable)) return real;
  return os::find_companion("libgpu-lease-sim.so");
}

Result<nvml::Library> load_nvml() {
  const auto path = library_path(nvml::kDriverLibrary);
  return path ? nvml::Library::load(*path) : pass_on(path);
}

Driver amd_driver(const std::string& root) {
  const auto reader = std::make_shared<AmdReader>(root);
  return {[reader, root](const auto& /*on_progress*/) -> Result<std::vector<Gpu>> {
            auto gpus = reader->survey();
            if (gpus.empty()) return fail(Code::kNoGpu, "{}/sys/class/kfd lists no GPU", root);
            return gpus;
          },
          [reader](size_t position, Depth depth) -> std::optional<Gpu> {
            // Nothing tells when a GPU comes or goes, so each round of samples begins with a
            // survey.
            if (position == 0 && depth == Depth::kSample) return std::nullopt;
            return reader->read(position);
          }};
}

Driver nvidia_driver(const nvml::Library& library) {
  const auto reader = std::make_shared<NvidiaReader>(library);
  return {[reader](const auto& on_progress) { return reader->survey(on_progress); },
          [reader, library](size_t position, Depth depth) {
            // This process would go on working with the old library while every new job fails.
            // After the exit the daemon starts another probe, which loads the new library as a job
            // would.
            if (library.is_replaced()) ::_exit(0);
            return reader->read(position, depth);
          },
          [reader] { return reader->take_xids(); }};
}

Result<Driver> find_driver() {
  const auto simulated = os::environment_value(protocol::kSimulateVariable);
  if (simulated && os::exists(*simulated + "/sys")) return amd_driver(*simulated);
  const auto library = load_nvml();
  if (!library && !simulated && library.error().code == Code::kNoGpu) {
    if (!AmdReader("").survey().empty()) return amd_driver("");
    return fail(Code::kNoGpu, "{}, and found no AMD GPU in /sys/class/kfd",
                library.error().message);
  }
  if (!library) return pass_on(library);
  return nvidia_driver(*library);
}

/// The line that answers one request. `known` is what the daemon has been told so far.
Result<std::string> answer(const Driver& driver, char request, size_t position,
                           std::vector<Gpu>& known, const os::Fd& daemon) {
  const bool of_one = request == protocol::kCheck || request == protocol::kSample;
  const Depth depth = request == protocol::kCheck ? Depth::kCheck : Depth::kSample;
  if (auto gpu = of_one && position < known.size() ? driver.read(position, depth) : std::nullopt) {
    const Reading reading{{*gpu}, driver.take_xids(), false};
    if (*gpu == known[position] && reading.xids.empty()) return "\n";
    known[position] = std::move(*gpu);
    return protocol::encode_reply(reading);
  }
  Duration told_at = os::monotonic_time();
  auto gpus = driver.survey([&] {
    if ((!of_one && request != protocol::kSurvey) || os::monotonic_time() - told_at < 50ms) return;
    told_at = os::monotonic_time();
    os::write_all(daemon.get(), formatted("{}\n", protocol::kStillWorking));
  });
  if (!gpus) return pass_on(gpus);
  known = std::move(*gpus);
  return protocol::encode_reply(Reading{known, driver.take_xids()});
}

/// Answers until the daemon goes, or a failure calls for a fresh start of NVML.
Result<> serve(const os::Fd& daemon) {
  const auto driver = find_driver();
  if (!driver) return pass_on(driver);
  std::vector<Gpu> known;
  for (std::array<unsigned char, 2> request{}; ::read(daemon.get(), request.data(), 2) > 0;) {
    const auto line = answer(*driver, static_cast<char>(request[0]), request[1], known, daemon);
    if (!line) return pass_on(line);
    if (!os::write_all(daemon.get(), *line)) break;
  }
  return {};
}

int print_capture() {
  const auto library = load_nvml();
  const auto machine = library ? capture_machine(*library) : pass_on(library);
  os::write_all(STDOUT_FILENO, machine ? *machine : machine.error().message);
  return machine ? 0 : 1;
}

int print_cuda_gpus() {
  const auto path = library_path("libcuda.so.1");
  const auto uuids = path ? list_cuda_gpus(*path) : pass_on(path);
  os::write_all(STDOUT_FILENO, (uuids ? join(*uuids, "\n") : uuids.error().message) + "\n");
  return uuids ? 0 : 1;
}

}  // namespace
}  // namespace gl

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == gl::protocol::kListCudaArgument)
    return gl::print_cuda_gpus();
  if (argc > 1 && std::string_view(argv[1]) == gl::protocol::kCaptureArgument)
    return gl::print_capture();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // A hung probe would not notice its socket closing.
  const gl::os::Fd daemon(STDIN_FILENO);
  const auto served = gl::serve(daemon);
  if (!served) gl::os::write_all(daemon.get(), gl::protocol::encode_error(served.error()));
  return served ? 0 : 1;
}
