#pragma once

#include <optional>

#include "base/names.h"
#include "base/units.h"

namespace gl {

enum class Order { kFifo, kFair };
constexpr auto names_of(Order /*unused*/) {
  return std::to_array<std::string_view>({"fifo", "fair"});
}

/// docs/users/scheduling.md explains each.
struct Policy {
  Order order = Order::kFifo;
  Duration half_life = std::chrono::hours(24);
  Duration patience = std::chrono::hours(48);
  Duration first_earmark = std::chrono::minutes(1);
  /// GPUs are kept for a wide job that has waited this long, whether or not that pays.
  Duration keep_after = std::chrono::hours(60);
  bool strict = false;  ///< They are kept from the first moment, and each first waiter is promised.
  Duration preempt_grace = std::chrono::seconds(60);
  std::optional<Duration> stagger;  ///< Between the starts of jobs that share a GPU.
};

}  // namespace gl
