#include "launch/output_log.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <vector>

#include "os/clock.h"
#include "os/disk_space.h"
#include "os/files.h"
#include "protocol/log_cut.h"

namespace gl::launch {
namespace {

constexpr size_t kTailSize = size_t{16} * 1024;
constexpr Bytes kShortLog = Bytes{64} * 1024;

/// Gives each follower between these positions a moment to get past them. One that is further back
/// has been waited for in vain before.
void await_followers(const os::Fd& log, off_t from, off_t to) {
  using namespace std::chrono_literals;
  for (const Duration due = os::monotonic_time() + 1s; os::monotonic_time() < due;) {
    struct flock unread {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = from, .l_len = to - from
    };
    if (::fcntl(log.get(), F_OFD_GETLK, &unread) != 0 || unread.l_type == F_UNLCK) return;
    ::poll(nullptr, 0, 1);
  }
}

}  // namespace

OutputLog::OutputLog(os::Fd file, Bytes cap) : file_(std::move(file)), cap_(cap) {
  size_ = std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0);
}

void OutputLog::write(std::string_view text) {
  tail_ += text;
  if (tail_.size() > 2 * kTailSize) tail_.erase(0, tail_.size() - kTailSize);
  if (unmentioned_loss_ > 0 && append(formatted("\n[gpu-lease: {} bytes were lost here: {}]\n",
                                                unmentioned_loss_, os::error_text(error_)))) {
    unmentioned_loss_ = 0;
  }
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, cap_ == 0 ? text.size() : cap_ / 4);
    if (!append(piece)) {
      lost_ += piece.size();
      unmentioned_loss_ += piece.size();
    }
    text.remove_prefix(piece.size());
  }
}

void OutputLog::note(std::string_view message) {
  const bool is_mid_line = !tail_.empty() && tail_.back() != '\n';
  write(formatted("{}gpu-lease: {}\n", is_mid_line ? "\n" : "", printable(message)));
}

std::string OutputLog::loss() const {
  if (lost_ == 0) return "";
  return formatted("up to {} bytes of its output could not be written ({})", lost_,
                   os::error_text(error_));
}

bool OutputLog::append(std::string_view text) {
  if (cap_ != 0) {
    // The daemon empties a log when the disk is nearly full.
    size_ = std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0);
    // A short log is always written, so that one user's flood costs nobody else an error message.
    const auto disk = size_ > kShortLog ? os::disk_space(file_) : std::nullopt;
    if (disk && disk->free < disk->reserve) {
      error_ = ENOSPC;
      return false;
    }
    if (size_ + text.size() > cap_) cut_middle();
  }
  if (os::write_all(file_.get(), text)) {
    size_ += text.size();
    return true;
  }
  error_ = errno;
  size_ = std::max<off_t>(::lseek(file_.get(), 0, SEEK_CUR), 0);
  return false;
}

// The start shows how the job was set up, and the end how it is doing.
void OutputLog::cut_middle() {
  protocol::LogCut cut = protocol::LogCut::read(file_.get(), cap_);
  const off_t quarter = cut.head;
  const off_t kept_from = static_cast<off_t>(size_) - quarter + cut.shift();
  await_followers(file_, cut.gone == 0 ? 0 : cut.head + cut.gone, kept_from);
  cut.is_changing = true;
  ::lseek(file_.get(), quarter, SEEK_SET);
  os::write_all(file_.get(), cut.line());
  std::vector<char> buffer(size_t{64} * 1024);
  for (off_t from = static_cast<off_t>(size_) - quarter;;) {
    const ssize_t got = ::pread(file_.get(), buffer.data(), buffer.size(), from);
    if (got <= 0 || !os::write_all(file_.get(), {buffer.data(), static_cast<size_t>(got)})) break;
    from += got;
  }
  size_ = std::max<off_t>(::lseek(file_.get(), 0, SEEK_CUR), 0);
  if (::ftruncate(file_.get(), static_cast<off_t>(size_)) != 0) error_ = errno;
  const std::string line = protocol::LogCut{quarter, kept_from - quarter}.line();
  if (::pwrite(file_.get(), line.data(), line.size(), quarter) < 0) error_ = errno;
}

}  // namespace gl::launch
