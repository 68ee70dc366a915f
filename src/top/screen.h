#pragma once

#include "protocol/views.h"

namespace gl::top {

/// All that is on the screen.
struct Scene {
  protocol::Overview overview;  ///< With the running jobs first.
  std::string last_error;
  JobId selected = 0;
  std::optional<std::string> log;  ///< Shown in place of the GPUs and jobs.
  bool log_is_errors = false;
  std::string prompt;
};

/// The terminal, for as long as it lives.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static void draw(const Scene& scene);
  /// 'k' and 'j' stand for the arrows too. Nothing when no key is waiting.
  static std::optional<int> next_key();
};

}  // namespace gl::top
