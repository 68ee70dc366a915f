#pragma once

#include <span>

#include "core/pool.h"

namespace gl {

struct CardOffer {
  std::span<const Card> cards;
  std::span<const Bytes> room;
  CardSet open;   ///< To choose from.
  CardSet empty;  ///< Nobody is on these.
  CardSet costly;
  size_t most_costly = 0;  ///< How many of the costly may be chosen.
};

/// The best `count` of the open cards, in the pool's order. docs/scheduling.md says what is best.
std::vector<size_t> choose_cards(const CardOffer& offer, size_t count);

}  // namespace gl
