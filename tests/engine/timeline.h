#pragma once

#include <map>
#include <random>

#include "daemon/runtime/clock.h"

namespace gl::simulation {

using namespace std::chrono_literals;
using daemon::Callback;
using daemon::Registration;

/// The simulated time, all that is due to happen in it, and the one source of chance.
class Timeline final : public daemon::Clock {
 public:
  explicit Timeline(uint64_t seed) : random_(seed) {}

  // ---- Chance. The standard distributions differ between libraries, and a seed should not.

  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % static_cast<uint64_t>(most - least + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  Duration up_to(Duration most) { return Duration(between(0, most.count())); }
  /// Mostly next to nothing, so that events meet in every order.
  Duration latency() { return up_to(one_in(40) ? 400ms : one_in(3) ? 10ms : 0ms); }
  const auto& pick(const auto& items) { return items[between(0, std::ssize(items) - 1)]; }

  // ---- For the daemon

  [[nodiscard]] Moment now() const override { return {wall_offset_ + steady_, steady_}; }
  /// It runs fast, so that even small pieces of work are cut into slices.
  [[nodiscard]] std::chrono::nanoseconds stopwatch() const override { return stopwatch_ += 100us; }
  void post(Callback callback) override { for_daemon(0ms, std::move(callback)); }
  [[nodiscard]] Registration after(Duration delay, Callback callback) override {
    auto kept = std::make_shared<Callback>(std::move(callback));
    due_.emplace(steady_ + std::max(delay, 0ms), Entry{.timer = kept, .is_daemons = true});
    return kept;
  }

  // ---- For the fakes

  void later(Duration delay, Callback callback) {
    due_.emplace(steady_ + delay, Entry{.callback = std::move(callback)});
  }
  /// It never happens if the daemon dies first.
  void for_daemon(Duration delay, Callback callback) {
    due_.emplace(steady_ + delay, Entry{.callback = std::move(callback), .is_daemons = true});
  }

  /// The fakes ask this before each thing that the daemon does to the outside. So it can die in the
  /// middle of an event, and the rest of that event has no effect.
  bool daemon_acts() {
    if (acts_left_ > 0) --acts_left_;
    return !daemon_is_dead();
  }
  [[nodiscard]] bool daemon_is_dead() const { return acts_left_ == 0; }
  void kill_daemon_after(int64_t acts) { acts_left_ = acts; }
  void spare_daemon() { acts_left_ = -1; }

  // ---- For the simulation

  void run_next() {
    for (;;) {
      auto entry = due_.extract(due_.begin());
      const auto timer = entry.mapped().timer.lock();
      if (!timer && !entry.mapped().callback) continue;
      // The loop is sometimes busy, so a timer can be late.
      const Duration moment = std::max(entry.key(), steady_) + (one_in(10) ? 1ms : 0ms);
      elapsed_ += moment - std::exchange(steady_, moment);
      return timer ? (*timer)() : entry.mapped().callback();
    }
  }
  void drop_daemons_callbacks() {
    std::erase_if(due_, [](const auto& entry) { return entry.second.is_daemons; });
  }
  void set_clock_by(Duration jump) { wall_offset_ += jump; }
  void reboot() {
    due_.clear();
    wall_offset_ += std::exchange(steady_, 5s);
  }
  /// Since the simulation began. No reboot and no setting of the clock changes it.
  [[nodiscard]] Duration elapsed() const { return elapsed_; }

 private:
  struct Entry {
    Callback callback;
    std::weak_ptr<Callback> timer;
    bool is_daemons = false;
  };

  std::mt19937_64 random_;
  std::multimap<Duration, Entry> due_;
  Duration steady_ = 1h;
  Duration wall_offset_ = 1'800'000'000s;
  Duration elapsed_{};
  mutable std::chrono::nanoseconds stopwatch_{};
  int64_t acts_left_ = -1;
};

}  // namespace gl::simulation
