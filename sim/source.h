// The machine that GPU_LEASE_SIMULATE describes, as of the last look at it.
#pragma once

#include "machine.h"

namespace gl::sim {

struct State {
  std::optional<std::string> text;
  Machine machine;
  std::string error;
  unsigned changes = 0;  ///< Of its hardware.
};

State& state();

/// Takes as long as the machine's file says that this call about this GPU does, and logs it.
void spend_call(std::string_view call, const SimulatedGpu& gpu);

/// Looks again, and does not return while the machine hangs. On failure, the state has the error.
bool follow_source();

}  // namespace gl::sim
