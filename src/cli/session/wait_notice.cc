#include "cli/session/wait_notice.h"

#include "os/files.h"
#include "os/process.h"
#include "os/terminal.h"
#include "term/output.h"

namespace gl::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

}  // namespace

WaitNotice::WaitNotice()
    : live_(os::terminal_width(STDERR_FILENO) && os::environment_value("TERM") != "dumb") {}

void WaitNotice::show(std::string text) {
  text_ = std::move(text);
  redraw();
}

void WaitNotice::erase() {
  if (std::exchange(drawn_, false)) os::write_all(STDERR_FILENO, kEraseLine);
}

void WaitNotice::redraw() {
  if (text_.empty()) return;
  // From the background it would draw over the shell's prompt.
  if (!live_ || os::is_in_background(STDERR_FILENO)) {
    if (!std::exchange(said_plainly_, true)) say(text_);
    return;
  }
  const size_t width = os::terminal_width(STDERR_FILENO).value_or(80);
  const std::string line =
      shorten(formatted("{}: {}", program_name(), printable(text_)), width - 1);
  os::write_all(STDERR_FILENO, std::string(kEraseLine) + line);
  drawn_ = true;
  said_plainly_ = true;
}

}  // namespace gl::cli
