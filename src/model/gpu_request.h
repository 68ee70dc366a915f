#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/text.h"
#include "model/gpu.h"

namespace gl {

/// The GPUs that a job asks for.
struct GpuRequest {
  int count = 1;
  Strings ids;     ///< Exactly these, in this order. UUIDs once the request is resolved.
  Strings within;  ///< If not empty, only these UUIDs will do.
  Bytes memory = 0;
  int nodes = 1;       ///< Each with that many GPUs. Only a cluster has more.
  bool share = false;  ///< It books `memory` alone, beside other sharing jobs.
  std::string mig;     ///< The profile of a MIG slice; empty for whole GPUs.
  std::string model;   ///< Words of the GPU's name.

  bool operator==(const GpuRequest&) const = default;

  [[nodiscard]] Bytes booking() const { return share ? memory : 0; }

  /// Whether this GPU would do, if it were free. A GPU of unknown size is taken to fit.
  [[nodiscard]] bool accepts(const Gpu& gpu) const;
};

/// Turns `ids` into UUIDs, and refuses a request that `pool` can never meet. `pool_name` says
/// whose GPUs they are: "this machine" or "job 7".
Result<GpuRequest> resolve_request(GpuRequest request, std::span<const Gpu* const> pool,
                                   std::string_view pool_name);

}  // namespace gl
