#pragma once

// The daemon writes a request to the probe's standard input, and the probe answers there with a
// Reading on one line, or with an empty line if nothing has changed since its last answer. A
// request about one GPU is answered with the whole machine if GPUs have come, gone or changed.

#include <optional>

#include "base/text.h"

namespace gl::protocol {

/// Everything about every GPU.
constexpr char kWholeReading = 'q';
/// The same, with a line of `kStillWorking` now and then, as it takes seconds on a slow driver.
constexpr char kSurvey = 'a';
constexpr const char* kStillWorking = ".";

// These two are followed by one byte: the GPU's position in the last whole Reading.

/// What a grant or a release depends on: memory and processes, as they are now.
constexpr char kCheck = 'c';
/// Memory and utilisation. The slow list of processes is asked for only if it may have changed.
constexpr char kSample = 's';

/// Started with this, it instead prints the UUID of each GPU that CUDA shows it, one on a line.
constexpr const char* kListCudaArgument = "--list-cuda";
/// Started with this, it instead prints the machine as a file for --simulate.
constexpr const char* kCaptureArgument = "--capture";

constexpr const char* kSimulateVariable = "GPU_LEASE_SIMULATE";

/// The environment for a probe: `variables`, set to read the simulated machine if one is given, and
/// otherwise the real one.
inline Strings probe_environment(Strings variables, const std::optional<std::string>& simulate) {
  const std::string assignment = std::string(kSimulateVariable) + "=";
  std::erase_if(variables, [&](const std::string& one) { return one.starts_with(assignment); });
  if (simulate) variables.push_back(assignment + *simulate);
  return variables;
}

}  // namespace gl::protocol
