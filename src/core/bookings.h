#pragma once

#include "core/pool.h"

namespace gl {

/// The cards of a pool at one moment, as jobs are put on them, and what is kept for one waiter.
class Bookings {
 public:
  Bookings(const Pool& pool, Duration now);

  [[nodiscard]] Weight weight(size_t count, Bytes share) const {
    return weight_of(count, share, largest_);
  }
  [[nodiscard]] bool any_room() const { return roomy_.any(); }
  [[nodiscard]] bool any_room_for(const Need& need) const { return (roomy_ & need.cards).any(); }
  /// The cards that it could have now, if nothing were kept.
  [[nodiscard]] CardSet open_for(const Need& need) const;
  /// Whether it could start if all jobs ended, but for those with no limit that started before
  /// then.
  [[nodiscard]] bool within_reach(const Need& need, Duration stayers_until = -kNever) const;
  /// The latest moment at which enough cards come free for it.
  [[nodiscard]] Duration latest_start(const Need& need) const;
  /// When a card has room for this share, or is empty if that is 0.
  [[nodiscard]] Duration ready_at(size_t card, Bytes share) const;

  /// Keeps as many cards as it needs at that moment, which is its `latest_start`.
  void keep_enough(const Need& need, Duration start);
  /// Keeps every card that it could use, from jobs that would run past `until`.
  void keep_all(const Need& need, Duration until);

  [[nodiscard]] bool can_start(const Need& need) const;
  /// Picks and books the cards of a job that can start, in the pool's order.
  std::vector<size_t> book(const Need& need);

 private:
  struct Stay {
    size_t card = 0;
    Bytes share = 0;
    Duration started{};
    Duration due{};
  };

  void add(const Stay& stay);
  [[nodiscard]] CardSet large_enough(const Need& need) const;
  /// Those of `open` that would be lost to the waiter that they are kept for.
  [[nodiscard]] CardSet costly_for(const Need& need, CardSet open) const;

  std::vector<Card> cards_;
  Duration now_;
  Bytes largest_ = 0;
  std::vector<std::vector<Stay>> stays_;  ///< For each card, the earliest to end first.
  std::vector<Bytes> room_;
  CardSet usable_;
  CardSet empty_;
  CardSet roomy_;  ///< Empty, or with room for some share.

  CardSet kept_;
  Duration kept_until_{};
  size_t spare_cards_ = 0;
  std::vector<Bytes> spare_room_;  ///< What a kept card will have left beside its waiter.
};

}  // namespace gl
