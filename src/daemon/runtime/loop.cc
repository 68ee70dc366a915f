#include "daemon/runtime/loop.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <utility>

// Some versions of Asio use <utility> without including it, so it stands first.
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/thread_pool.hpp>

#include "os/clock.h"

namespace gl::daemon {

struct Loop::State {
  asio::io_context context{1};
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;
void Loop::run() { state_->context.run(); }
void Loop::stop() { state_->context.stop(); }
void Loop::post(Callback callback) { asio::post(state_->context, std::move(callback)); }

Moment Loop::now() const { return {os::wall_time(), os::monotonic_time()}; }

std::chrono::nanoseconds Loop::stopwatch() const {
  return std::chrono::steady_clock::now().time_since_epoch();
}

Registration Loop::after(Duration delay, Callback callback) {
  auto timer = std::make_shared<asio::steady_timer>(state_->context);
  // Asio counts nanoseconds, which overflow after 292 years and would then fire at once.
  constexpr Duration kCentury = std::chrono::hours(24 * 36500);
  timer->expires_after(std::clamp(delay, Duration::zero(), kCentury));
  timer->async_wait(
      [setting = std::weak_ptr(timer), callback = std::move(callback)](std::error_code) {
        if (!setting.expired()) callback();
      });
  return timer;
}

struct FdWatch::State {
  State(asio::io_context& context, os::Fd owned)
      : fd(std::move(owned)), descriptor(context, fd.get()) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { descriptor.release(); }

  static void await(const std::shared_ptr<State>& state, Event event, Callback callback) {
    using Descriptor = asio::posix::stream_descriptor;
    static constexpr std::array kWaits{Descriptor::wait_read, Descriptor::wait_write,
                                       Descriptor::wait_error};
    static constexpr std::array<short, 3> kPollEvents{POLLIN, POLLOUT, 0};
    state->descriptor.async_wait(kWaits.at(event),
                                 [event, watch = std::weak_ptr(state),
                                  callback = std::move(callback)](std::error_code) mutable {
                                   auto still = watch.lock();
                                   if (!still) return;
                                   // Asio recycles its records, and can pass on an event of a
                                   // descriptor that has been closed.
                                   pollfd entry{still->fd.get(), kPollEvents.at(event), 0};
                                   if (::poll(&entry, 1, 0) == 0)
                                     return await(still, event, std::move(callback));
                                   still->awaited.at(event) = false;
                                   still.reset();
                                   callback();
                                 });
  }

  os::Fd fd;
  asio::posix::stream_descriptor descriptor;
  std::array<bool, 3> awaited{};
};

FdWatch::FdWatch(Loop& loop, os::Fd fd)
    : state_(std::make_shared<State>(loop.state_->context, std::move(fd))) {}

const os::Fd& FdWatch::fd() const { return state_->fd; }

void FdWatch::once(Event event, Callback callback) {
  if (!std::exchange(state_->awaited.at(event), true))
    State::await(state_, event, std::move(callback));
}

struct Workers::State {
  explicit State(size_t threads) : pool(threads) {}
  asio::thread_pool pool;
};

Workers::Workers(Loop& loop, size_t threads)
    : loop_(loop), state_(std::make_unique<State>(threads)) {}
Workers::~Workers() = default;

void Workers::run(std::function<Callback()> work) {
  asio::post(state_->pool, [this, work = std::move(work)] {
    if (Callback then = work()) loop_.post(std::move(then));
  });
}

void Workers::finish() { state_->pool.join(); }

}  // namespace gl::daemon
