#pragma once

#include <list>

#include "base/error.h"
#include "daemon/runtime/loop.h"

namespace gl::daemon {

/// The process that calls the driver for the daemon. It is started when it is needed.
class ProbeProcess {
 public:
  /// `on_end` is called when a probe ends by itself.
  ProbeProcess(Loop& loop, const std::optional<std::string>& simulate,
               std::function<void(const std::string&)> on_line,
               std::function<void(bool had_answered)> on_end)
      : loop_(loop),
        simulate_(simulate),
        on_line_(std::move(on_line)),
        on_end_(std::move(on_end)) {}

  Result<> send(std::string_view request);

  /// Kills it, and hears no more from it.
  void dismiss();
  [[nodiscard]] bool was_replaced() const { return was_replaced_; }

 private:
  Result<> start();
  void read();

  Loop& loop_;
  const std::optional<std::string>& simulate_;
  std::function<void(const std::string&)> on_line_;
  std::function<void(bool)> on_end_;
  FdWatch socket_;
  os::Fd pidfd_;
  int pid_ = 0;
  bool has_answered_ = false;
  bool was_replaced_ = false;
  std::string input_;
  std::list<FdWatch> dying_;
};

}  // namespace gl::daemon
