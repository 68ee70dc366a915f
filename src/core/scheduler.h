#pragma once

#include <span>
#include <vector>

#include "core/gpu.h"
#include "core/job.h"
#include "core/request.h"

namespace gl {

struct Card {
  const Gpu* gpu = nullptr;
  GpuState state = GpuState::kUnknown;
};

struct Waiter {
  JobId id = 0;
  const Request* request = nullptr;
  bool suspended = false;
};

enum class Verdict {
  kStart,
  kCardsHeld,         ///< Jobs hold cards that it needs.
  kBehind,            ///< Enough cards are free, but they are kept for an earlier waiter.
  kCardsUnavailable,  ///< It could not start even if every job ended.
  kSuspended,
};

struct Decision {
  JobId id = 0;
  Verdict verdict = Verdict::kCardsHeld;
  std::vector<size_t> cards;  ///< With kStart: positions in the pool, in lease order.
  JobId behind = 0;           ///< With kBehind: the earlier waiter.
  bool keeps_cards = false;   ///< Free cards are being kept for this waiter.
};

/// One look at a queue, first come, first served. A waiter that cannot start keeps the free cards
/// it could use, so later ones pass it only on cards that are no use to it.
class SchedulingPass {
 public:
  explicit SchedulingPass(std::span<const Card> pool)
      : pool_(pool.begin(), pool.end()), kept_for_(pool.size(), 0) {}

  /// For each waiter in turn.
  Decision decide(const Waiter& waiter);

  /// Once this is false, nobody further back can start.
  [[nodiscard]] bool has_open_cards() const;

 private:
  std::vector<size_t> take(const Request& request, std::vector<size_t> open);

  std::vector<Card> pool_;
  std::vector<JobId> kept_for_;
};

}  // namespace gl
