#pragma once

// The daemon writes one byte to the probe's standard input, and the probe answers there with a
// Reading on one line, or with an empty line if nothing has changed since its last answer.

namespace gl::protocol {

/// Processes and memory: what a grant depends on.
constexpr char kQuickReading = 'q';

/// Utilisation too, which is slower to ask for.
constexpr char kFullReading = 'f';

/// Started with this, it instead prints the UUID of each card that CUDA shows it, one on a line.
constexpr const char* kListCudaArgument = "--list-cuda";

constexpr const char* kSimulateVariable = "GPU_LEASE_SIMULATE";

}  // namespace gl::protocol
