// What the scheduler is told: the cards, the jobs that hold them, and the jobs that wait.
#pragma once

#include <bitset>
#include <string_view>
#include <vector>

#include "core/job.h"

namespace gl {

/// A length or a moment that nobody knows. Two of them can be added.
constexpr Duration kNever = Duration::max() / 4;

/// Positions in a pool.
using CardSet = std::bitset<kMostGpus>;

/// An amount of GPUs, in thousandths of one.
using Weight = int64_t;
constexpr Weight kWholeGpu = 1000;

struct Card {
  const Gpu* gpu = nullptr;
  GpuState state = GpuState::kUnknown;
  bool usable = false;  ///< It can be granted once its holders have gone.
  Bytes capacity = 0;   ///< What sharing jobs may book in all.
  Bytes unbooked = 0;   ///< In use beyond the bookings.
  /// It is not usable, but has only just stopped being so. Plans count on it, and nothing starts.
  bool expected_back = false;
};

struct Holding {
  JobId id = 0;
  UserId uid = 0;
  std::string_view agent;
  std::vector<size_t> cards;
  Bytes share = 0;  ///< Booked on each card; 0 if they are its alone.
  Duration started{};
  Duration due = kNever;  ///< When its cards will be free at the latest.
};

struct Pool {
  std::vector<Card> cards;
  std::vector<Holding> holdings;
};

struct Waiter {
  JobId id = 0;
  UserId uid = 0;
  std::string_view agent;
  const Request* request = nullptr;
  Duration length = kNever;  ///< The longest that it can hold its cards.
  Duration since{};
  int priority = 0;
  bool promoted = false;  ///< An admin has moved it past other people's jobs.
  bool background = false;
  bool waits = true;  ///< Otherwise it starts at once or leaves, so nothing is kept for it.
};

/// A waiter, as far as the cards are concerned.
struct Need {
  CardSet cards;  ///< Those that would do.
  size_t count = 0;
  Bytes share = 0;
  Duration length = kNever;
};

/// A sharing job weighs its fraction of the largest card.
inline Weight weight_of(size_t count, Bytes share, Bytes largest_card) {
  const bool whole = share == 0 || share >= largest_card;
  return static_cast<Weight>(count) *
         (whole ? kWholeGpu : Weight(share * kWholeGpu / largest_card));
}

}  // namespace gl
