#include "client/log_reader.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include "os/clock.h"

namespace gl::cli {
namespace {

constexpr off_t kPieceSize = 65536;

std::string read_piece(const os::Fd& file, off_t offset, off_t size) {
  std::string text(size, '\0');
  text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), offset), 0));
  return text;
}

void set_lock(const os::Fd& file, short type, off_t position) {
  struct flock byte {
    .l_type = type, .l_whence = SEEK_SET, .l_start = position, .l_len = 1
  };
  ::fcntl(file.get(), F_OFD_SETLK, &byte);
}

}  // namespace

LogReader::LogReader(os::Fd file, Bytes cap, bool follows)
    : file_(std::move(file)), cap_(cap), follows_(follows && cap > 0) {
  if (follows_) set_lock(file_, F_RDLCK, 0);
}

void LogReader::move_to(off_t position) {
  const off_t earlier = std::exchange(position_, position);
  if (!follows_ || earlier == position) return;
  set_lock(file_, F_RDLCK, position);
  set_lock(file_, F_UNLCK, earlier);
}

// A writer that was killed in mid-cut leaves it so for good, and the file is then read as it is.
protocol::LogCut LogReader::settled_cut() {
  for (const Duration due = os::monotonic_time() + std::chrono::seconds(10);
       os::monotonic_time() < due; ::poll(nullptr, 0, 1)) {
    if (const auto cut = protocol::LogCut::read(file_.get(), cap_); !cut.is_changing) return cut;
  }
  cap_ = 0;
  return {};
}

void LogReader::skip_to_last(size_t lines) {
  const protocol::LogCut cut = settled_cut();
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  off_t start = lines == 0 ? size : 0;
  // The line break that ends the file begins no line.
  for (off_t end = size - 1; end > 0 && start == 0; end -= kPieceSize) {
    const off_t from = std::max<off_t>(end - kPieceSize, 0);
    const std::string piece = read_piece(file_, from, end - from);
    for (size_t at = piece.size(); at > 0 && start == 0; --at) {
      if (piece[at - 1] == '\n' && --lines == 0) start = from + static_cast<off_t>(at);
    }
  }
  const bool is_behind_cut = start >= cut.head + protocol::LogCut::kLineSize;
  move_to(cut.gone == 0 ? start : is_behind_cut ? start + cut.shift() : std::min(start, cut.head));
}

std::string LogReader::next() {
  for (;;) {
    const protocol::LogCut cut = settled_cut();
    const bool is_before_cut = cut.gone > 0 && position_ < cut.head;
    if (const off_t missed = cut.head + cut.gone - position_;
        cut.gone > 0 && !is_before_cut && missed > 0) {
      move_to(position_ + missed);
      return protocol::LogCut{.gone = missed}.line();
    }
    const off_t offset = is_before_cut ? position_ : position_ - cut.shift();
    std::string text = read_piece(
        file_, offset, is_before_cut ? std::min(kPieceSize, cut.head - position_) : kPieceSize);
    const off_t size = ::lseek(file_.get(), 0, SEEK_END);
    if (protocol::LogCut::read(file_.get(), cap_) != cut) continue;
    // The daemon empties a log when the disk is nearly full.
    if (text.empty() && size >= 0 && size < offset) {
      move_to(0);
      continue;
    }
    move_to(position_ + std::ssize(text));
    return text;
  }
}

}  // namespace gl::cli
