#pragma once

#include "base/names.h"
#include "base/units.h"

namespace gl {

enum class Order { kFifo, kFair };
constexpr auto names_of(Order /*unused*/) {
  return std::to_array<std::string_view>({"fifo", "fair"});
}

/// docs/scheduling.md explains each.
struct Policy {
  Order order = Order::kFifo;
  Duration half_life = std::chrono::hours(24);
  Duration patience = std::chrono::hours(48);
  Duration first_earmark = std::chrono::minutes(1);
};

}  // namespace gl
