#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace gl::os {

/// The path of one of our own files (the daemon, the probe, the simulator), which lie beside the
/// running program.
Result<std::string> find_companion(std::string_view name);

/// The array that exec takes. It points into `strings`.
std::vector<char*> exec_array(const Strings& strings);

/// This process's environment, as NAME=VALUE.
Strings own_environment();

/// Starts a program in a session of its own, with default signals and no descriptors but these:
/// `descriptors[n]` becomes its descriptor n, and -1 stands for /dev/null. Returns its pid.
Result<int> spawn(const Strings& arguments, const Strings& environment,
                  const std::vector<int>& descriptors);

/// Opens /dev/null as any of descriptors 0 to 2 that is closed, so that no socket takes its
/// place. They close on exec, so a command finds them as they were.
void reserve_standard_descriptors();

}  // namespace gl::os
