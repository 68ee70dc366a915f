#pragma once

#include <string>

namespace gl::cli {

/// What a waiting `run` shows on stderr: one line that a terminal keeps up to date, or one plain
/// line anywhere else.
class WaitNotice {
 public:
  WaitNotice();

  [[nodiscard]] bool is_live() const { return live_; }

  void show(std::string text);

  /// Takes the line off the terminal, until `redraw` or `show`.
  void erase();
  void redraw();

 private:
  bool live_;
  bool drawn_ = false;
  bool said_plainly_ = false;
  std::string text_;
};

}  // namespace gl::cli
