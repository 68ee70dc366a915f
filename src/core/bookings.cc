#include "core/bookings.h"

#include <algorithm>

#include "core/card_choice.h"

namespace gl {
namespace {

Bytes minus(Bytes from, Bytes taken) { return from - std::min(from, taken); }

}  // namespace

Bookings::Bookings(const Pool& pool, Duration now)
    : cards_(pool.cards), now_(now), stays_(cards_.size()), spare_room_(cards_.size()) {
  for (size_t i = 0; i < cards_.size(); ++i) {
    largest_ = std::max(largest_, cards_[i].gpu->memory_total.value_or(0));
    empty_[i] = roomy_[i] = cards_[i].usable;
    usable_[i] = cards_[i].usable || cards_[i].expected_back;
    room_.push_back(cards_[i].usable ? minus(cards_[i].capacity, cards_[i].unbooked) : 0);
    if (cards_[i].expected_back) add({i, 0, now, now});
  }
  for (const Holding& holding : pool.holdings) {
    for (const size_t card : holding.cards)
      add({card, holding.share, holding.started, std::max(holding.due, now)});
  }
}

void Bookings::add(const Stay& stay) {
  auto& stays = stays_[stay.card];
  stays.insert(std::upper_bound(stays.begin(), stays.end(), stay.due,
                                [](Duration due, const Stay& other) { return due < other.due; }),
               stay);
  room_[stay.card] = stay.share == 0 ? 0 : minus(room_[stay.card], stay.share);
  empty_[stay.card] = false;
  roomy_[stay.card] = room_[stay.card] > 0;
}

CardSet Bookings::open_for(const Need& need) const {
  if (need.share == 0) return need.cards & empty_;
  CardSet open = need.cards & roomy_;
  for (size_t i = 0; i < room_.size(); ++i) {
    if (room_[i] < need.share) open[i] = false;
  }
  return open;
}

CardSet Bookings::large_enough(const Need& need) const {
  CardSet cards = need.cards & usable_;
  for (size_t i = 0; need.share > 0 && i < cards_.size(); ++i) {
    if (cards_[i].capacity < need.share) cards[i] = false;
  }
  return cards;
}

bool Bookings::within_reach(const Need& need, Duration stayers_until) const {
  CardSet cards = large_enough(need);
  for (size_t i = 0; stayers_until != -kNever && i < cards_.size(); ++i) {
    Bytes room = cards_[i].capacity;
    for (const Stay& stay : stays_[i]) {
      if (stay.due < kNever || stay.started >= stayers_until) continue;
      room = minus(room, stay.share);
      if (stay.share == 0 || need.share == 0 || room < need.share) cards[i] = false;
    }
  }
  return cards.count() >= need.count;
}

Duration Bookings::ready_at(size_t card, Bytes share) const {
  if (!usable_[card] || cards_[card].capacity < share) return kNever;
  Bytes room = cards_[card].capacity;
  for (size_t left = stays_[card].size(); left > 0; --left) {
    const Stay* stay = &stays_[card][left - 1];
    room = minus(room, stay->share);
    if (stay->share == 0 || share == 0 || room < share) return stay->due;
  }
  // Nobody knows when memory that is in use beyond the bookings will come back.
  if (room_[card] >= share) return now_;
  return stays_[card].empty() ? kNever : stays_[card].back().due;
}

Duration Bookings::latest_start(const Need& need) const {
  std::vector<Duration> times;
  for (size_t i = 0; i < cards_.size(); ++i) {
    if (need.cards[i]) times.push_back(ready_at(i, need.share));
  }
  if (times.size() < need.count) return kNever;
  std::sort(times.begin(), times.end());
  return times[need.count - 1];
}

void Bookings::keep_enough(const Need& need, Duration start) {
  kept_until_ = start;
  for (size_t i = 0; i < cards_.size(); ++i) {
    kept_[i] = need.cards[i] && ready_at(i, need.share) <= start;
    if (!kept_[i] || need.share == 0) continue;
    spare_room_[i] = cards_[i].capacity - need.share;
    for (const Stay& stay : stays_[i]) {
      if (stay.due > start) spare_room_[i] = minus(spare_room_[i], stay.share);
    }
  }
  spare_cards_ = kept_.count() - need.count;
}

void Bookings::keep_all(const Need& need, Duration until) {
  kept_ = large_enough(need);
  kept_until_ = until;
}

CardSet Bookings::costly_for(const Need& need, CardSet open) const {
  if (now_ + need.length <= kept_until_) return {};
  open &= kept_;
  for (size_t i = 0; need.share > 0 && i < cards_.size(); ++i) {
    if (spare_room_[i] >= need.share) open[i] = false;
  }
  return open;
}

bool Bookings::can_start(const Need& need) const {
  const CardSet open = open_for(need);
  const size_t count = open.count();
  if (count < need.count) return false;
  const size_t costly = costly_for(need, open).count();
  return count - costly + std::min(costly, spare_cards_) >= need.count;
}

std::vector<size_t> Bookings::book(const Need& need) {
  const CardSet open = open_for(need);
  const CardSet costly = costly_for(need, open);
  std::vector<size_t> chosen =
      choose_cards({cards_, room_, open, empty_, costly, spare_cards_}, need.count);
  const Duration due = std::min(now_ + need.length, kNever);
  for (const size_t card : chosen) {
    add({card, need.share, now_, due});
    if (due > kept_until_) spare_room_[card] = minus(spare_room_[card], need.share);
    if (!costly[card]) continue;
    kept_[card] = false;
    --spare_cards_;
  }
  return chosen;
}

}  // namespace gl
