#include "core/forecast.h"

#include <algorithm>

namespace gl {
namespace {

/// When `wanted` of `total` is free, and no earlier than `from`.
Duration free_at(const std::multimap<Duration, uint64_t>& loans, uint64_t total, uint64_t wanted,
                 Duration from) {
  for (auto loan = loans.rbegin(); loan != loans.rend() && loan->first > from; ++loan) {
    wanted += loan->second;
    if (wanted > total) return loan->first;
  }
  return from;
}

}  // namespace

Forecast::Forecast(const Pool& pool, Duration now, Duration usual_run,
                   const std::map<UserId, int>& caps)
    : now_(now), usual_run_(usual_run), caps_(caps) {
  for (const Card& card : pool.cards) {
    cards_.push_back({std::max<Bytes>(card.capacity, 1), card.usable || card.expected_back, now});
    largest_ = std::max(largest_, card.gpu->memory_total.value_or(0));
  }
  for (const Holding& job : pool.holdings) {
    const Duration guess = std::max(now + (now - job.started), job.started + usual_run);
    hold(job.uid, job.cards, job.share, now, job.due < kNever ? job.due : guess);
  }
}

Duration Forecast::length_of(const Line::Entry& entry) const {
  return entry.length < kNever ? entry.length : usual_run_;
}

void Forecast::hold(UserId uid, const std::vector<size_t>& cards, Bytes share, Duration from,
                    Duration to) {
  for (const size_t position : cards) {
    Timeline& card = cards_[position];
    const Duration idle = free_at(card.loans, card.capacity, card.capacity, card.from);
    if (from - idle > card.gap_to - card.gap_from)
      std::tie(card.gap_from, card.gap_to) = std::pair(idle, from);
    card.from = from;
    card.loans.erase(card.loans.begin(), card.loans.upper_bound(from));
    card.loans.emplace(to, share == 0 ? card.capacity : share);
  }
  if (caps_.contains(uid)) capped_[uid].emplace(to, weight_of(cards.size(), share, largest_));
}

void Forecast::add_start(const Line::Entry& entry, const std::vector<size_t>& cards) {
  hold(entry.uid, cards, entry.request->booking(), now_, now_ + length_of(entry));
}

std::optional<Duration> Forecast::fill_gap(const Need& need, Duration length, Duration earliest) {
  ready_.clear();
  for (size_t i = 0; i < cards_.size(); ++i) {
    const Duration from = std::max(cards_[i].gap_from, earliest);
    if (need.cards[i] && from + length <= cards_[i].gap_to) ready_.emplace_back(from, i);
  }
  if (ready_.size() < need.count) return std::nullopt;
  std::sort(ready_.begin(), ready_.end());
  ready_.resize(need.count);
  const Duration start = ready_.back().first;
  for (const auto& [from, card] : ready_) {
    if (start + length > cards_[card].gap_to) return std::nullopt;
  }
  chosen_.clear();
  for (const auto& [from, card] : ready_) {
    cards_[card].gap_from = start + length;
    chosen_.push_back(card);
  }
  return start;
}

std::optional<Duration> Forecast::add(const Line::Entry& entry) {
  const Need need = entry.need();
  const Duration length = length_of(entry);
  const Weight weight = weight_of(need.count, need.share, largest_);
  Duration earliest = now_;
  const auto cap = caps_.find(entry.uid);
  if (cap != caps_.end()) {
    if (weight > cap->second * kWholeGpu) return std::nullopt;
    earliest = free_at(capped_[entry.uid], cap->second * kWholeGpu, weight, now_);
  }
  if (const auto start = entry.length < kNever ? fill_gap(need, length, earliest) : std::nullopt) {
    if (cap != caps_.end()) capped_[entry.uid].emplace(*start + length, weight);
    return start;
  }

  ready_.clear();
  for (size_t i = 0; i < cards_.size(); ++i) {
    const Timeline& card = cards_[i];
    if (!need.cards[i] || !card.usable || card.capacity < need.share) continue;
    const Bytes wanted = need.share == 0 ? card.capacity : need.share;
    ready_.emplace_back(free_at(card.loans, card.capacity, wanted, card.from), i);
  }
  if (ready_.size() < need.count) return std::nullopt;
  const auto last = ready_.begin() + static_cast<ptrdiff_t>(need.count) - 1;
  std::nth_element(ready_.begin(), last, ready_.end());
  const Duration start = std::max(last->first, earliest);
  chosen_.clear();
  for (size_t i = 0; i < need.count; ++i) chosen_.push_back(ready_[i].second);
  hold(entry.uid, chosen_, need.share, start, start + length);
  return start;
}

}  // namespace gl
