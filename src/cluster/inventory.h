#pragma once

#include "core/error.h"
#include "core/gpu.h"

namespace gl::cluster {

struct SeenCard {
  GpuNames names;
  std::string model;
  bool slice = false;
  std::optional<bool> opens;  ///< Nothing if it has no device file to try.
};

/// The cards, as far as this process can tell with no daemon.
struct Inventory {
  std::vector<SeenCard> cards;
  bool amd = false;
  bool simulated = false;
  std::string trouble;          ///< Why there are none.
  bool has_open_files = false;  ///< Though there are none.
};

Inventory take_inventory();

/// Behind a fence the driver numbers what is left, but the kernel still lists every card that the
/// driver has, in `folder`.
void restore_host_indices(const std::string& folder, std::vector<SeenCard>& cards);

}  // namespace gl::cluster
