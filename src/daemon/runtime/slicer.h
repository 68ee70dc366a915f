#pragma once

#include <deque>

#include "daemon/runtime/clock.h"

namespace gl::daemon {

/// Does long work on the loop a quarter of a millisecond at a time, so that other requests are
/// served between. Several pieces of work take turns.
class Slicer {
 public:
  /// Does a small part of the work, and returns whether any is left.
  using Step = std::function<bool()>;

  explicit Slicer(Clock& clock) : clock_(clock) {}

  /// Does the first slice at once. Most work needs no more.
  void run(Step step);
  /// Begins after the current event.
  void post(Step step);

  /// A step that calls `each` with 0 to `count` - 1, and then `done`.
  static Step counting(
      size_t count, std::function<void(size_t)> each, Callback done = [] {});

  [[nodiscard]] bool is_idle() const { return waiting_.empty(); }

 private:
  void run_next();

  Clock& clock_;
  std::deque<Step> waiting_;
  bool slice_is_due_ = false;
};

}  // namespace gl::daemon
