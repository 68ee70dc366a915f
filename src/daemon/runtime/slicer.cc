#include "daemon/runtime/slicer.h"

#include <utility>

namespace gl::daemon {

void Slicer::run(Step step) {
  const auto end = clock_.stopwatch() + std::chrono::microseconds(250);
  while (step()) {
    if (clock_.stopwatch() >= end) return post(std::move(step));
  }
}

void Slicer::post(Step step) {
  waiting_.push_back(std::move(step));
  if (!std::exchange(slice_is_due_, true)) clock_.post([this] { run_next(); });
}

void Slicer::run_next() {
  Step step = std::move(waiting_.front());
  waiting_.pop_front();
  run(std::move(step));
  slice_is_due_ = !waiting_.empty();
  if (slice_is_due_) clock_.post([this] { run_next(); });
}

Slicer::Step Slicer::counting(size_t count, std::function<void(size_t)> each, Callback done) {
  return [count, each = std::move(each), done = std::move(done), next = size_t{0}]() mutable {
    if (next < count) each(next++);
    if (next < count) return true;
    done();
    return false;
  };
}

}  // namespace gl::daemon
