#pragma once

#include "core/names.h"
#include "core/units.h"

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
  Duration first_hold = std::chrono::minutes(1);
};

}  // namespace gl
