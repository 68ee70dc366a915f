#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/job.h"
#include "os/fd.h"

namespace gl::os {

/// Who is at the other end, as the kernel tells it. The pid is 0 if it is not visible from here.
struct Credentials {
  int pid = 0;
  UserId uid = 0;
  uint32_t gid = 0;
};

constexpr Duration kSocketPatience = std::chrono::seconds(10);

/// On failure the result is empty and errno is set. The path may be longer than sun_path.
/// `patience` bounds the wait for a listener whose backlog is full.
Fd connect_to(const std::string& path, Duration patience = kSocketPatience);

/// A non-blocking listener, for `owner` alone or else for anyone who can reach its folder. It
/// replaces whatever is at `path`, and appears there already listening.
Result<Fd> listen_at(const std::string& path, std::optional<UserId> owner = std::nullopt);

struct SocketPair {
  Fd ours;
  Fd theirs;
};

enum class Framing { kStream, kPackets };
Result<SocketPair> socket_pair(Framing framing = Framing::kStream);

/// Makes `receive_some` name the writer.
bool ask_for_writers(const Fd& socket);

/// One packet with descriptors. Sending does not block, and receiving does.
bool send_packet(const Fd& socket, std::string_view text, const std::vector<int>& descriptors);
std::optional<std::string> receive_packet(const Fd& socket, std::vector<Fd>& descriptors);

std::optional<Credentials> peer_of(const Fd& socket);

/// Appends what has arrived to `text`, without blocking, and returns what recv would. `writer`
/// is the pid that sent it, on a socket from `listen_at`. Passed descriptors are dropped.
ssize_t receive_some(const Fd& socket, std::string& text, int* writer = nullptr);

/// Sends without blocking or SIGPIPE, and returns what send would.
ssize_t send_some(const Fd& socket, std::string_view text);
bool send_all(int socket, std::string_view text);

/// Whether the peer has closed both directions.
bool has_hung_up(const Fd& socket);

/// Waits for input or its end; for ever if there is no timeout.
bool wait_readable(const Fd& fd, std::optional<Duration> timeout);

/// Removes the first whole line from `text`.
std::optional<std::string> take_line(std::string& text);

bool is_tcp_port_free(int port);

}  // namespace gl::os
