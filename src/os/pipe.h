#pragma once

#include <fcntl.h>

#include <array>

#include "os/files.h"

namespace gl::os {

struct Pipe {
  Fd reader;
  Fd writer;
};

/// Both ends close on exec.
inline Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return cannot("make", "a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

}  // namespace gl::os
