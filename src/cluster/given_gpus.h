#pragma once

#include "cluster/claims.h"
#include "cluster/inventory.h"
#include "protocol/views.h"

namespace gl::cluster {

struct GivenGpus {
  protocol::OwnGpus own;
  /// The mask that makes the local ordinals true, unless one is set already.
  std::optional<std::string> missing_mask;
  bool amd = false;
};

/// The GPUs that another scheduler has given this process. docs/users/clusters.md has the rules.
Result<GivenGpus> find_given_gpus(const Variables& variables, Inventory inventory);

}  // namespace gl::cluster
