#pragma once

#include "base/error.h"
#include "model/gpu.h"

namespace gl::cluster {

struct SeenGpu {
  GpuNames names;
  std::string model;
  bool slice = false;
  std::optional<bool> opens;  ///< Nothing if it has no device file to try.
};

/// The GPUs, as far as this process can tell with no daemon.
struct Inventory {
  std::vector<SeenGpu> gpus;
  bool amd = false;
  bool simulated = false;
  std::string last_error;       ///< Why `gpus` is empty.
  bool has_open_files = false;  ///< `gpus` is empty, yet some GPU's device file can be opened.
};

Inventory take_inventory();

/// Behind a fence the driver numbers what is left, but the kernel still lists every GPU that the
/// driver has, in `folder`.
void restore_host_indices(const std::string& folder, std::vector<SeenGpu>& gpus);

}  // namespace gl::cluster
