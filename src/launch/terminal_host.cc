#include "launch/terminal_host.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstdlib>

#include "os/files.h"
#include "os/socket.h"
#include "protocol/terminal.h"

namespace gl::launch {
namespace {

constexpr size_t kReplaySize = size_t{16} * 1024;

/// A client that falls this far behind, as over a dead SSH connection, skips ahead.
constexpr size_t kLargestBacklog = size_t{4} << 20U;

void resize(const os::Fd& master, unsigned short rows, unsigned short columns) {
  const winsize size{rows, columns, 0, 0};
  ::ioctl(master.get(), TIOCSWINSZ, &size);
}

}  // namespace

Result<TerminalHost> TerminalHost::open(os::Fd listener) {
  TerminalHost host;
  host.listener_ = std::move(listener);
  host.master_ = os::open_file("/dev/ptmx", O_RDWR | O_NONBLOCK);
  if (!host.master_ || ::unlockpt(host.master_.get()) != 0) return os::cannot("open", "a terminal");
  resize(host.master_, 24, 80);
  return host;
}

os::Fd TerminalHost::open_device() const {
  return os::Fd(::ioctl(master_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
}

os::Fd TerminalHost::open_screen() const {
  return os::Fd(::fcntl(master_.get(), F_DUPFD_CLOEXEC, 0));
}

void TerminalHost::show(std::string_view text) {
  recent_ += text;
  if (recent_.size() > 2 * kReplaySize) {
    // From the start of a line where there is one, so as not to begin inside an escape sequence.
    const size_t from = recent_.size() - kReplaySize;
    const size_t line = recent_.find('\n', from);
    recent_.erase(0, line == std::string::npos ? from : line + 1);
  }
  if (!client_) return;
  to_client_ += text;
  if (to_client_.size() > kLargestBacklog) to_client_ = recent_;
  send_pending();
}

void TerminalHost::add_interests(std::vector<pollfd>& descriptors) const {
  descriptors.push_back({listener_.get(), POLLIN, 0});
  if (!to_terminal_.empty()) descriptors.push_back({master_.get(), POLLOUT, 0});
  const int wanted = (to_terminal_.empty() ? POLLIN : 0) | (to_client_.empty() ? 0 : POLLOUT);
  if (wanted != 0) descriptors.push_back({client_.get(), static_cast<short>(wanted), 0});
}

void TerminalHost::serve() {
  accept();
  if (client_ && to_terminal_.empty()) take_frames();
  if (!to_terminal_.empty()) {
    const ssize_t written = ::write(master_.get(), to_terminal_.data(), to_terminal_.size());
    if (written > 0) to_terminal_.erase(0, written);
    if (written <= 0 && (errno != EAGAIN || os::has_hung_up(master_))) to_terminal_.clear();
  }
  send_pending();
}

void TerminalHost::accept() {
  os::Fd newcomer(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  const auto peer = newcomer ? os::peer_of(newcomer) : std::nullopt;
  if (!peer || peer->uid != ::getuid()) return;
  // The newcomer wins, as the other may be all that is left of a dropped connection.
  client_ = std::move(newcomer);
  from_client_.clear();
  to_client_ = recent_;
}

void TerminalHost::take_frames() {
  const ssize_t got = os::receive_some(client_, from_client_);
  if (got == 0 || (got < 0 && errno != EAGAIN)) client_.reset();
  while (from_client_.size() >= 2) {
    const size_t length = static_cast<unsigned char>(from_client_[1]);
    if (from_client_.size() < 2 + length) return;
    const std::string content = from_client_.substr(2, length);
    const Strings size = split(content, " ");
    if (from_client_[0] == protocol::kKeysFrame) {
      to_terminal_ += content;
    } else if (from_client_[0] == protocol::kSizeFrame && size.size() == 2) {
      resize(master_, to_integer<unsigned short>(size[0]).value_or(24),
             to_integer<unsigned short>(size[1]).value_or(80));
    }
    from_client_.erase(0, 2 + length);
  }
}

void TerminalHost::send_pending() {
  if (!client_) to_client_.clear();
  if (to_client_.empty()) return;
  const ssize_t sent = os::send_some(client_, to_client_);
  if (sent > 0) to_client_.erase(0, sent);
  if (sent < 0 && errno != EAGAIN) client_.reset();
}

void TerminalHost::finish() {
  accept();
  pollfd room{client_.get(), POLLOUT, 0};
  while (client_ && !to_client_.empty() && ::poll(&room, 1, 1000) > 0) send_pending();
  client_.reset();
}

}  // namespace gl::launch
