#pragma once

#include <functional>
#include <memory>

#include "daemon/runtime/clock.h"
#include "os/fd.h"

namespace gl::daemon {

/// The daemon's event loop: Asio, behind this header because it is slow to compile. Timers and
/// watches cancel themselves when destroyed, even from inside their own callback.
class Loop final : public Clock {
 public:
  Loop();
  ~Loop() override;

  void run();
  void stop();

  [[nodiscard]] Moment now() const override;
  [[nodiscard]] std::chrono::nanoseconds stopwatch() const override;
  void post(Callback callback) override;
  Registration after(Duration delay, Callback callback) override;

 private:
  friend class FdWatch;
  friend class Workers;
  struct State;
  std::unique_ptr<State> state_;
};

/// A descriptor that the loop can wait on.
class FdWatch {
 public:
  enum Event { kReadable, kWritable, kHungUp };

  FdWatch() = default;
  FdWatch(Loop& loop, os::Fd fd);
  FdWatch(FdWatch&&) = default;
  FdWatch& operator=(FdWatch&&) = default;
  ~FdWatch() = default;

  /// Calls back once, and only when the event has really come. Does nothing if that event is
  /// already awaited.
  void once(Event event, Callback callback);

  [[nodiscard]] const os::Fd& fd() const;
  explicit operator bool() const { return state_ != nullptr; }
  void reset() { state_.reset(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Threads for calls that may block.
class Workers {
 public:
  Workers(Loop& loop, size_t threads);
  ~Workers();

  /// Runs `work` on a thread, and then on the loop any callback that it returns.
  void run(std::function<Callback()> work);

  /// Waits for all work to be done. No more may be given.
  void finish();

 private:
  struct State;
  Loop& loop_;
  std::unique_ptr<State> state_;
};

}  // namespace gl::daemon
