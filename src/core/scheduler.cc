#include "core/scheduler.h"

#include <algorithm>

namespace gl {

Decision SchedulingPass::decide(const Waiter& waiter) {
  if (waiter.suspended) return {waiter.id, Verdict::kSuspended};
  const Request& request = *waiter.request;
  const auto count = static_cast<size_t>(request.count);
  std::vector<size_t> open;
  size_t held = 0;
  size_t kept = 0;
  JobId behind = 0;
  for (size_t i = 0; i < pool_.size(); ++i) {
    if (!request.accepts(*pool_[i].gpu)) continue;
    if (pool_[i].state == GpuState::kLeased) ++held;
    if (pool_[i].state != GpuState::kFree) continue;
    if (kept_for_[i] == 0) {
      open.push_back(i);
    } else if (kept++ == 0) {
      behind = kept_for_[i];
    }
  }

  if (open.size() >= count) return {waiter.id, Verdict::kStart, take(request, std::move(open))};
  // Nobody knows when outside use or a fault will end, so no card idles for it.
  if (open.size() + kept + held < count) return {waiter.id, Verdict::kCardsUnavailable};
  for (const size_t i : open) kept_for_[i] = waiter.id;
  if (open.size() + kept < count) return {waiter.id, Verdict::kCardsHeld, {}, 0, !open.empty()};
  return {waiter.id, Verdict::kBehind, {}, behind, !open.empty()};
}

bool SchedulingPass::has_open_cards() const {
  for (size_t i = 0; i < pool_.size(); ++i) {
    if (pool_[i].state == GpuState::kFree && kept_for_[i] == 0) return true;
  }
  return false;
}

std::vector<size_t> SchedulingPass::take(const Request& request, std::vector<size_t> open) {
  const auto rank = [&](size_t i) -> uint64_t {
    const Gpu& gpu = *pool_[i].gpu;
    // The smallest cards that fit leave the large ones for jobs that need them.
    if (request.ids.empty()) return gpu.memory_total.value_or(0);
    return std::find(request.ids.begin(), request.ids.end(), gpu.names.uuid) - request.ids.begin();
  };
  std::stable_sort(open.begin(), open.end(), [&](size_t a, size_t b) { return rank(a) < rank(b); });
  open.resize(request.count);
  if (request.ids.empty()) std::sort(open.begin(), open.end());
  for (const size_t i : open) pool_[i].state = GpuState::kLeased;
  return open;
}

}  // namespace gl
