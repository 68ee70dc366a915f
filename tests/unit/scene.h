// The scheduler's model, with short ways to set a scene.
#pragma once

#include "model.h"

namespace gl {

using bench::Model;
using Gpus = std::vector<size_t>;

struct Scene : Model {
  explicit Scene(int count, Order order = Order::kFifo)
      : Model(plain_gpus(count), {.order = order}) {}
  explicit Scene(std::vector<Gpu> machine) : Model(std::move(machine), {}) {}

  /// A job that uses all of its limit.
  JobId add(int count, Duration limit, UserId uid = 0) {
    return submit({.uid = uid, .request = {.count = count}, .limit = limit, .run = limit});
  }
  JobId add_unlimited(int count, Duration run) {
    return submit({.request = {.count = count}, .run = run});
  }
  /// As `submit` with no flags but --count.
  JobId add_plain(int count, Duration run, UserId uid = 0, JobId sweep = 0) {
    return submit({.uid = uid,
                   .request = {.count = count},
                   .limit = std::chrono::hours(24),
                   .run = run,
                   .has_default_limit = true,
                   .sweep = sweep});
  }
  JobId add_filler(int count, Duration run) {
    return submit({.request = {.count = count}, .run = run, .preemptible = true});
  }
  JobId add_booking(int count, Duration begin, Duration length) {
    return book({.uid = 9, .request = {.count = count}, .limit = length, .run = length}, begin);
  }
  Gpus place(GpuRequest request) {
    submit({.request = std::move(request), .run = std::chrono::hours(1)});
    const Decisions decisions = step();
    return decisions.starts.empty() ? Gpus() : decisions.starts.front().gpus;
  }
  WaitEstimate estimate(JobId id) {
    for (const WaitEstimate& one : scheduler.review(pool, now, SIZE_MAX).queue) {
      if (one.id == id) return one;
    }
    return {};
  }
  [[nodiscard]] std::optional<Duration> start_of(JobId id) const { return jobs.at(id).started; }
};

}  // namespace gl
