#pragma once

#include <tuple>

#include "model/job.h"

namespace gl {

/// What was used and what ended, over some time.
struct Tally {
  int64_t held_ms = 0;  ///< Of whole GPUs.
  int64_t busy_ms = 0;  ///< The same, weighted by utilisation.
  int64_t jobs = 0;
  int64_t failures = 0;
  int64_t wait_ms = 0;
};

struct TallyKey {
  int64_t start_s = 0;
  UserId uid = 0;
  std::string agent;
  std::string gpu;
  bool first_gpu = false;  ///< Of its jobs, so that one with several GPUs can be counted once.

  bool operator<(const TallyKey& other) const {
    return std::tie(start_s, uid, agent, gpu, first_gpu) <
           std::tie(other.start_s, other.uid, other.agent, other.gpu, other.first_gpu);
  }
};

/// The finest that tallies are kept.
constexpr int64_t kTallySeconds = 900;

enum class Grouping { kUser, kAgent, kGpu, kTime };
constexpr auto names_of(Grouping /*unused*/) {
  return std::to_array<std::string_view>({"user", "agent", "gpu", "time"});
}

}  // namespace gl
