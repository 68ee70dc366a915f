#include "sched/gpu_choice.h"

#include <algorithm>

namespace gl {
namespace {

/// Less is better, and each member counts for more than all that follow.
struct Cost {
  int64_t undersized = 0;
  int64_t opened = 0;  ///< Empty GPUs, which a sharing job may be able to leave whole.
  int64_t other_models = 0;
  int64_t unrestricted = 0;  ///< GPUs that a job of any length could use.
  int64_t worst_link = 0;
  int64_t all_links = 0;
  Bytes background = 0;  ///< What desktop programs and the like hold.
  Bytes room = 0;
  int64_t cut_nvlinks = 0;
  int64_t cut_closeness = 0;

  auto operator<=>(const Cost&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Grows a set from one GPU, each time by the GPU that costs least.
class Chooser {
 public:
  explicit Chooser(const GpuOffer& offer) : offer_(offer), ties_(offer.gpus.size()) {
    for (size_t gpu = 0; gpu < offer.gpus.size(); ++gpu) {
      if (offer.open[gpu]) open_.push_back(gpu);
    }
    for (const size_t gpu : open_) {
      for (size_t other = 0; other < offer.gpus.size(); ++other) {
        if (other != gpu && offer.empty[other]) add_tie(ties_[gpu], link(gpu, other), 1);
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
    return offer_.gpus[from].reading->link_to(*offer_.gpus[to].reading);
  }

  static void add_tie(Cost& cost, Link link, int64_t times) {
    if (link == Link::kNvlink) cost.cut_nvlinks += times;
    cost.cut_closeness += times * (static_cast<int>(Link::kSystem) - static_cast<int>(link));
  }

  [[nodiscard]] std::pair<Cost, std::vector<size_t>> grow(size_t seed, size_t count) const {
    // For each GPU not yet chosen, what it would add.
    std::vector<std::pair<Cost, size_t>> steps;
    for (const size_t gpu : count == 1 ? std::vector{seed} : open_) {
      Cost step = ties_[gpu];
      step.undersized = offer_.gpus[gpu].reading->undersized ? 1 : 0;
      step.opened = offer_.empty[gpu] ? 1 : 0;
      step.unrestricted = offer_.booked[gpu] || offer_.gpus[gpu].reading->short_only ? 0 : 1;
      step.other_models =
          offer_.gpus[gpu].reading->model == offer_.gpus[seed].reading->model ? 0 : 1;
      // An X server holds a few MiB on every GPU, which is no reason to choose.
      constexpr Bytes kStep = 32 * kMiB;
      step.background = offer_.gpus[gpu].reading->background / kStep;
      step.room = offer_.empty[gpu] ? offer_.gpus[gpu].capacity : offer_.room[gpu];
      steps.emplace_back(step, gpu);
    }
    Cost total;
    std::vector<size_t> chosen;
    size_t costly = 0;
    auto next = std::find_if(steps.begin(), steps.end(),
                             [seed](const auto& step) { return step.second == seed; });
    for (; chosen.size() < count; next = std::min_element(steps.begin(), steps.end())) {
      const auto [step, gpu] = *next;
      steps.erase(next);
      chosen.push_back(gpu);
      total = {
          total.undersized + step.undersized,          total.opened + step.opened,
          total.other_models + step.other_models,      total.unrestricted + step.unrestricted,
          std::max(total.worst_link, step.worst_link), total.all_links + step.all_links,
          total.background + step.background,          total.room + step.room,
          total.cut_nvlinks + step.cut_nvlinks,        total.cut_closeness + step.cut_closeness};
      if (offer_.costly[gpu]) ++costly;
      if (costly == offer_.most_costly)
        std::erase_if(steps, [this](const auto& one) { return offer_.costly[one.second]; });
      for (auto& [cost, other] : steps) {
        const Link between = link(gpu, other);
        cost.worst_link = std::max<int64_t>(cost.worst_link, static_cast<int>(between));
        cost.all_links += static_cast<int>(between);
        // A link between two chosen GPUs is not cut, but `ties_` counted it at each end that is
        // empty.
        add_tie(cost, between, -int64_t{offer_.empty[gpu]} - int64_t{offer_.empty[other]});
      }
    }
    std::sort(chosen.begin(), chosen.end());
    return {total, chosen};
  }

  const GpuOffer& offer_;
  std::vector<size_t> open_;
  std::vector<Cost> ties_;  ///< For each GPU, the cost of cutting its links to the empty GPUs.
};

}  // namespace

std::vector<size_t> choose_gpus(const GpuOffer& offer, size_t count) {
  return count == 0 ? std::vector<size_t>() : Chooser(offer).best(count);
}

}  // namespace gl
