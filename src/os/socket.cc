#include "os/socket.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

#include "os/files.h"

namespace gl::os {
namespace {

/// Calls bind or connect. A long path is reached through a descriptor of its folder.
bool with_address(const Fd& socket, const std::string& path,
                  int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  Fd folder;
  if (name.size() >= sizeof address.sun_path) {
    folder = open_file(folder_of(path), O_PATH | O_DIRECTORY);
    if (!folder) return false;
    name = formatted("/proc/self/fd/{}/{}", folder.get(), path.substr(path.rfind('/') + 1));
  }
  if (name.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return false;
  }
  name.copy(address.sun_path, name.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

Fd connect_to(const std::string& path, Duration patience) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto wait_at_most = [&socket](Duration time) {
    const timeval limit{time.count() / 1000, time.count() % 1000 * 1000};
    return ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0;
  };
  if (!socket || !wait_at_most(patience) || !with_address(socket, path, ::connect)) return {};
  // From here on it bounds the wait for a peer that has stopped reading.
  if (patience != kSocketPatience) wait_at_most(kSocketPatience);
  return socket;
}

Result<Fd> listen_at(const std::string& path, std::optional<UserId> owner) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || !ask_for_writers(socket)) return cannot("make the socket", path);
  const std::string draft = path + ".new";
  ::unlink(draft.c_str());
  // The mode is set by the umask: a chmod by name could be led elsewhere in a shared folder.
  const mode_t mask = ::umask(owner ? 022 : 0111);
  bool bound = with_address(socket, draft, ::bind);
  ::umask(mask);
  if (bound && owner) bound = ::lchown(draft.c_str(), *owner, static_cast<gid_t>(-1)) == 0;
  if (!bound || ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    return cannot("listen at", path);
  }
  return socket;
}

Result<SocketPair> socket_pair(Framing framing) {
  const int type = framing == Framing::kStream ? SOCK_STREAM : SOCK_SEQPACKET;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return cannot("make", "a socket pair");
  }
  return SocketPair{Fd(ends[0]), Fd(ends[1])};
}

bool ask_for_writers(const Fd& socket) {
  const int on = 1;
  return ::setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0;
}

bool send_packet(const Fd& socket, std::string_view text, const std::vector<int>& descriptors) {
  const size_t bytes = descriptors.size() * sizeof(int);
  std::vector<char> control(CMSG_SPACE(bytes));
  iovec data{const_cast<char*>(text.data()), text.size()};
  const msghdr message{.msg_iov = &data,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_len = CMSG_LEN(bytes);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), bytes);
  return ::sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<std::string> receive_packet(const Fd& socket, std::vector<Fd>& descriptors) {
  const ssize_t size = ::recv(socket.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC);
  if (size <= 0) return std::nullopt;
  std::string text(size, '\0');
  iovec data{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(8 * sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  if (::recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC) != size) return std::nullopt;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  for (size_t at = 0; header != nullptr && CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
    descriptors.emplace_back(number);
  }
  return text;
}

std::optional<Credentials> peer_of(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return Credentials{peer.pid, peer.uid, peer.gid};
}

ssize_t receive_some(const Fd& socket, std::string& text, int* writer) {
  std::array<char, 65536> buffer;
  iovec data{buffer.data(), buffer.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  // Room for credentials alone, so that no descriptor can be installed.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  if (writer != nullptr) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  const ssize_t got = ::recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got <= 0) return got;
  text.append(buffer.data(), got);
  if (writer != nullptr) {
    ucred sender{};
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    if (header != nullptr && header->cmsg_type == SCM_CREDENTIALS) {
      std::memcpy(&sender, CMSG_DATA(header), sizeof sender);
    }
    *writer = sender.pid;
  }
  return got;
}

ssize_t send_some(const Fd& socket, std::string_view text) {
  return ::send(socket.get(), text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool send_all(int socket, std::string_view text) {
  while (!text.empty()) {
    const ssize_t sent = ::send(socket, text.data(), text.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) text.remove_prefix(sent);
  }
  return true;
}

bool has_hung_up(const Fd& socket) {
  pollfd entry{socket.get(), 0, 0};
  return ::poll(&entry, 1, 0) > 0;
}

bool wait_readable(const Fd& fd, std::optional<Duration> timeout) {
  pollfd entry{fd.get(), POLLIN, 0};
  const int ms = timeout ? static_cast<int>(std::clamp<int64_t>(timeout->count(), 0, INT_MAX)) : -1;
  return TEMP_FAILURE_RETRY(::poll(&entry, 1, ms)) > 0;
}

std::optional<std::string> take_line(std::string& text) {
  const size_t end = text.find('\n');
  if (end == std::string::npos) return std::nullopt;
  if (end + 1 == text.size()) {
    text.pop_back();
    return std::exchange(text, {});
  }
  std::string line = text.substr(0, end);
  text.erase(0, end + 1);
  return line;
}

bool is_tcp_port_free(int port) {
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  // Binding without listening accepts nothing. Where it cannot be tried, the port is given anyway.
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno != EADDRINUSE;
}

}  // namespace gl::os
