#include "os/identity.h"

#include <grp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "os/files.h"
#include "os/process.h"
#include "os/socket.h"

namespace gl::os {
namespace {

constexpr int kPeerPidfdOption = 77;  // SO_PEERPIDFD, which older headers lack.

std::vector<ResourceLimit> limits_of(int pid) {
  // The rows of this file are in the order of the RLIMIT_ numbers, and its columns are fixed.
  constexpr size_t kValuesColumn = 26;
  const Strings rows = split(process_file(pid, "limits"), "\n");
  std::vector<ResourceLimit> limits;
  for (size_t row = 1; row < rows.size() && rows[row].size() > kValuesColumn; ++row) {
    const Strings values = split(std::string_view(rows[row]).substr(kValuesColumn), " ");
    if (values.size() < 2) return {};
    limits.push_back({to_integer<uint64_t>(values[0]).value_or(RLIM_INFINITY),
                      to_integer<uint64_t>(values[1]).value_or(RLIM_INFINITY)});
  }
  return limits;
}

bool read_peer_groups(const Fd& socket, std::vector<uint32_t>& groups) {
  socklen_t size = 0;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  groups.resize(size / sizeof(gid_t));
  return size == 0 ||
         ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0;
}

bool shares(int pid, const char* link) {
  struct stat own {};
  struct stat theirs {};
  if (::stat(formatted("/proc/self/{}", link).c_str(), &own) != 0) return errno == ENOENT;
  return ::stat(formatted("/proc/{}/{}", pid, link).c_str(), &theirs) == 0 &&
         own.st_dev == theirs.st_dev && own.st_ino == theirs.st_ino;
}

}  // namespace

Result<Identity> identify_peer(const Fd& socket) {
  const auto peer = peer_of(socket);
  if (!peer) return cannot("identify", "the caller");
  Identity identity{peer->uid, peer->gid, {}, limits_of(peer->pid)};
  if (identity.limits.empty()) return cannot("read the limits of", "the caller");
  if (!read_peer_groups(socket, identity.groups)) return cannot("read the groups of", "the caller");
  // A submit from inside a job must not carry that job's mark.
  if (identity.limits.size() > RLIMIT_LOCKS)
    identity.limits[RLIMIT_LOCKS].soft = identity.limits[RLIMIT_LOCKS].hard;
  return identity;
}

std::vector<uint32_t> groups_of_peer(const Fd& socket) {
  const auto peer = peer_of(socket);
  std::vector<uint32_t> groups;
  if (!peer || !read_peer_groups(socket, groups)) return {};
  groups.insert(groups.begin(), peer->gid);
  return groups;
}

Fd peer_pidfd(const Fd& socket) {
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (::getsockopt(socket.get(), SOL_SOCKET, kPeerPidfdOption, &pidfd, &size) == 0)
    return Fd(pidfd);
  const auto peer = errno == ENOPROTOOPT ? peer_of(socket) : std::nullopt;  // Before Linux 6.5.
  return peer ? open_pidfd(peer->pid) : Fd();
}

std::string container_of(int pid) {
  if (!shares(pid, "ns/user")) return "another user namespace";
  if (!shares(pid, "ns/mnt")) return "another mount namespace";
  if (!shares(pid, "root")) return "another root folder";
  return "";
}

std::string confinement_of(int pid) {
  if (std::string container = container_of(pid); !container.empty()) return container;
  // gVisor shows this field for no process.
  const auto own_flag = status_field(::getpid(), "NoNewPrivs");
  if (own_flag == "0" && status_field(pid, "NoNewPrivs") != "0") return "no_new_privs";
  return "";
}

Result<> become(const Identity& identity) {
  for (size_t number = 0; number < std::min<size_t>(identity.limits.size(), RLIM_NLIMITS);
       ++number) {
    const auto resource = static_cast<__rlimit_resource>(number);
    rlimit wanted{identity.limits[number].soft, identity.limits[number].hard};
    if (::setrlimit(resource, &wanted) == 0) continue;
    // Raising a hard limit takes a capability that not every daemon has.
    ::getrlimit(resource, &wanted);
    wanted.rlim_cur = std::min<rlim_t>(identity.limits[number].soft, wanted.rlim_max);
    ::setrlimit(resource, &wanted);
  }
  if (::geteuid() == 0) {
    const std::vector<uint32_t>& groups = identity.groups;
    // In a user namespace setgroups may be forbidden, which is harmless if root stays root.
    if ((::setgroups(groups.size(), groups.data()) != 0 && identity.uid != 0) ||
        ::setresgid(identity.gid, identity.gid, identity.gid) != 0 ||
        ::setresuid(identity.uid, identity.uid, identity.uid) != 0) {
      return cannot("become", formatted("uid {}", identity.uid));
    }
  }
  if (::geteuid() == identity.uid) return {};
  return fail(Code::kDenied, "a daemon without root cannot run a job as uid {}", identity.uid);
}

}  // namespace gl::os
