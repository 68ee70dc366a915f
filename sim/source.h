// The machine that GPU_LEASE_SIMULATE describes, as of the last look at it.
#pragma once

#include "machine.h"

namespace gl::sim {

struct State {
  std::optional<std::string> text;
  Machine machine;
  std::string error;
  unsigned changes = 0;
};

State& state();

/// Looks again, and does not return while the machine hangs. On failure, the state has the error.
bool follow_source();

}  // namespace gl::sim
