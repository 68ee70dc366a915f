#include "daemon/runtime/log.h"

#include <array>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <thread>

#include "os/files.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLargestBacklog = size_t{1} << 20U;

class Writer {
 public:
  Writer() {
    std::thread([this] { work(); }).detach();
  }

  void add(const std::string& line) {
    const std::lock_guard lock(mutex_);
    if (backlog_.empty()) changed_.notify_all();
    if (backlog_.size() < kLargestBacklog) {
      backlog_ += line;
    } else {
      ++dropped_;
    }
  }

  void flush() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, 1s, [this] { return backlog_.empty() && !writing_; });
  }

 private:
  [[noreturn]] void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return !backlog_.empty(); });
      std::string text = std::exchange(backlog_, {});
      if (dropped_ > 0) text += formatted("({} lines were dropped)\n", std::exchange(dropped_, 0));
      writing_ = true;
      lock.unlock();
      os::write_all(STDERR_FILENO, text);
      std::this_thread::sleep_for(10ms);  // A busy daemon's lines are written in batches.
      lock.lock();
      writing_ = false;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string backlog_;
  size_t dropped_ = 0;
  bool writing_ = false;
};

Writer& writer() {
  static auto* const instance = new Writer;  // Never destroyed: its thread may be stuck in a write.
  return *instance;
}

}  // namespace

void log_line(std::string_view message) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> stamp{};
  const size_t length =
      std::strftime(stamp.data(), stamp.size(), "%FT%T%z", ::localtime_r(&now, &parts));
  writer().add(formatted("{} {}\n", std::string_view(stamp.data(), length), printable(message)));
}

void flush_log() { writer().flush(); }

}  // namespace gl::daemon
