#include "os/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "os/cgroup.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::os {

bool is_service() { return environment_value("NOTIFY_SOCKET").has_value(); }

void notify_ready() {
  const auto path = environment_value("NOTIFY_SOCKET");
  if (!path) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = path->copy(address.sun_path, sizeof address.sun_path);
  if (path->starts_with('@')) address.sun_path[0] = '\0';
  constexpr std::string_view kReady = "READY=1";
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), kReady.data(), kReady.size(), MSG_NOSIGNAL,
           reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length);
}

Result<> step_into_leaf_cgroup() {
  const auto mount = own_cgroup_mount();
  const auto own =
      mount ? mount->folder_for(read_file("/proc/self/cgroup").value_or("")) : std::nullopt;
  if (!own) return fail(Code::kInternal, "cgroup v2 is not mounted");
  const Cgroup leaf(*own + "/keeper");
  if (auto made = leaf.create(); !made) return pass_on(made);
  return leaf.move_in(::getpid());
}

}  // namespace gl::os
