#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/gpu.h"
#include "core/text.h"

namespace gl {

/// The cards that a job asks for.
struct Request {
  int count = 1;
  Strings ids;     ///< Exactly these, in this order. UUIDs once the request is resolved.
  Strings within;  ///< If not empty, only these UUIDs will do.
  Bytes memory = 0;
  int nodes = 1;       ///< Each with that many cards. Only a cluster has more.
  bool share = false;  ///< It books `memory` alone, beside other sharing jobs.
  std::string mig;     ///< The profile of a MIG slice; empty for whole cards.
  std::string model;   ///< Words of the card's name.

  bool operator==(const Request&) const = default;

  [[nodiscard]] Bytes booking() const { return share ? memory : 0; }

  /// Whether this card would do, if it were free. A card of unknown size is taken to fit.
  [[nodiscard]] bool accepts(const Gpu& gpu) const;
};

/// Turns `ids` into UUIDs, and refuses a request that `pool` can never meet. `pool_name` says
/// whose cards they are: "this machine" or "job 7".
Result<Request> resolve_request(Request request, std::span<const Gpu* const> pool,
                                std::string_view pool_name);

}  // namespace gl
