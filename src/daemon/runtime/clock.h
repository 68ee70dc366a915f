#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "model/job_status.h"

namespace gl::daemon {

using Callback = std::function<void()>;

/// Something that has been asked to call back. Dropping this cancels it, even from inside the
/// callback.
using Registration = std::shared_ptr<void>;

/// The time, and callbacks in its course. `Loop` is the real one.
class Clock {
 public:
  virtual ~Clock() = default;

  [[nodiscard]] virtual Moment now() const = 0;
  /// For measuring less than a millisecond.
  [[nodiscard]] virtual std::chrono::nanoseconds stopwatch() const = 0;

  /// Runs the callback on the loop, after what is already due. Any thread may call this.
  virtual void post(Callback callback) = 0;
  [[nodiscard]] virtual Registration after(Duration delay, Callback callback) = 0;
};

class Timer {
 public:
  explicit Timer(Clock& clock) : clock_(&clock) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() = default;

  /// Replaces any earlier setting.
  void after(Duration delay, Callback callback) {
    setting_ = clock_->after(delay, [this, callback = std::move(callback)] {
      setting_.reset();
      callback();
    });
  }
  void cancel() { setting_.reset(); }
  [[nodiscard]] bool is_set() const { return setting_ != nullptr; }

 private:
  Clock* clock_;
  Registration setting_;
};

}  // namespace gl::daemon
