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

/// One decision for each waiter, first come, first served. A waiter that cannot start keeps the
/// free cards it could use, so later ones pass it only on cards that are no use to it.
std::vector<Decision> schedule(std::span<const Card> pool, std::span<const Waiter> queue);

}  // namespace gl
