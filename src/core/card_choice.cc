#include "core/card_choice.h"

#include <algorithm>

namespace gl {
namespace {

/// Less is better, and each member counts for more than all that follow.
struct Cost {
  int64_t undersized = 0;
  int64_t opened = 0;  ///< Empty cards, which a sharing job may be able to leave whole.
  int64_t other_models = 0;
  int64_t worst_link = 0;
  int64_t all_links = 0;
  Bytes background = 0;  ///< What desktop programs and the like hold.
  Bytes room = 0;
  int64_t cut_nvlinks = 0;
  int64_t cut_closeness = 0;

  auto operator<=>(const Cost&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Grows a set from one card, each time by the card that costs least.
class Chooser {
 public:
  explicit Chooser(const CardOffer& offer) : offer_(offer), ties_(offer.cards.size()) {
    for (size_t card = 0; card < offer.cards.size(); ++card) {
      if (offer.open[card]) open_.push_back(card);
    }
    for (const size_t card : open_) {
      for (size_t other = 0; other < offer.cards.size(); ++other) {
        if (other != card && offer.empty[other]) add_tie(ties_[card], link(card, other), 1);
      }
    }
  }

  [[nodiscard]] std::vector<size_t> best(size_t count) const {
    std::optional<std::pair<Cost, std::vector<size_t>>> best;
    for (const size_t seed : open_) {
      if (offer_.costly[seed] && offer_.most_costly == 0) continue;
      auto grown = grow(seed, count);
      if (!best || grown.first < best->first) best = std::move(grown);
      if (count == open_.size()) break;
    }
    return best ? best->second : std::vector<size_t>();
  }

 private:
  [[nodiscard]] Link link(size_t from, size_t to) const {
    return offer_.cards[from].gpu->link_to(*offer_.cards[to].gpu);
  }

  static void add_tie(Cost& cost, Link link, int64_t times) {
    if (link == Link::kNvlink) cost.cut_nvlinks += times;
    cost.cut_closeness += times * (static_cast<int>(Link::kSystem) - static_cast<int>(link));
  }

  [[nodiscard]] std::pair<Cost, std::vector<size_t>> grow(size_t seed, size_t count) const {
    // For each card not yet chosen, what it would add.
    std::vector<std::pair<Cost, size_t>> steps;
    for (const size_t card : count == 1 ? std::vector{seed} : open_) {
      Cost step = ties_[card];
      step.undersized = offer_.cards[card].gpu->undersized ? 1 : 0;
      step.opened = offer_.empty[card] ? 1 : 0;
      step.other_models = offer_.cards[card].gpu->model == offer_.cards[seed].gpu->model ? 0 : 1;
      // An X server holds a few MiB on every card, which is no reason to choose.
      constexpr Bytes kStep = 32 * kMiB;
      step.background = offer_.cards[card].gpu->background / kStep;
      step.room = offer_.empty[card] ? offer_.cards[card].capacity : offer_.room[card];
      steps.emplace_back(step, card);
    }
    Cost total;
    std::vector<size_t> chosen;
    size_t costly = 0;
    auto next = std::find_if(steps.begin(), steps.end(),
                             [seed](const auto& step) { return step.second == seed; });
    for (; chosen.size() < count; next = std::min_element(steps.begin(), steps.end())) {
      const auto [step, card] = *next;
      steps.erase(next);
      chosen.push_back(card);
      total = {total.undersized + step.undersized,
               total.opened + step.opened,
               total.other_models + step.other_models,
               std::max(total.worst_link, step.worst_link),
               total.all_links + step.all_links,
               total.background + step.background,
               total.room + step.room,
               total.cut_nvlinks + step.cut_nvlinks,
               total.cut_closeness + step.cut_closeness};
      if (offer_.costly[card]) ++costly;
      if (costly == offer_.most_costly)
        std::erase_if(steps, [this](const auto& one) { return offer_.costly[one.second]; });
      for (auto& [cost, other] : steps) {
        const Link between = link(card, other);
        cost.worst_link = std::max<int64_t>(cost.worst_link, static_cast<int>(between));
        cost.all_links += static_cast<int>(between);
        // A tie within the set is not cut, and was counted at each of its empty ends.
        add_tie(cost, between, -int64_t{offer_.empty[card]} - int64_t{offer_.empty[other]});
      }
    }
    std::sort(chosen.begin(), chosen.end());
    return {total, chosen};
  }

  const CardOffer& offer_;
  std::vector<size_t> open_;
  std::vector<Cost> ties_;  ///< Of each card to the empty ones.
};

}  // namespace

std::vector<size_t> choose_cards(const CardOffer& offer, size_t count) {
  return Chooser(offer).best(count);
}

}  // namespace gl
