#include "daemon/requests/call.h"

#include <unistd.h>

#include <algorithm>

#include "os/identity.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

bool has_admins_ids(const Call& call) {
  if (call.uid() == 0 || call.uid() == ::geteuid()) return true;
  const auto gid = call.config.group_ids.find(call.config.admin_group);
  if (gid == call.config.group_ids.end()) return false;
  const auto groups = os::groups_of_peer(call.client->fd());
  return std::find(groups.begin(), groups.end(), gid->second) != groups.end();
}

}  // namespace

std::string Call::container() const {
  if (::geteuid() != 0 || config.allow_confined) return "";
  const os::Fd pidfd = os::peer_pidfd(client->fd());
  std::string found = os::container_of(pid());
  // If the caller is still alive, its pid was not reused while it was being read.
  return pidfd && !os::has_exited(pidfd) ? found : "a process that cannot be seen";
}

bool Call::is_admin() const { return has_admins_ids(*this) && container().empty(); }

Result<> Call::require_admin(std::string_view act) const {
  if (is_admin()) return {};
  if (has_admins_ids(*this)) {
    return fail(Code::kDenied,
                "only an admin may {}, and nobody is one from a container or sandbox ({}); run it "
                "on the host, or set submit.allow_confined",
                act, container());
  }
  return fail(Code::kDenied, "only an admin may {}; run it as root{}", act,
              config.admin_group.empty() ? "" : " or in the group " + config.admin_group);
}

Failure no_such_user(const std::string& name) {
  return fail(Code::kUsage, "there is no user {}; check the spelling", quoted_value(name));
}

Result<> check_length(std::string_view what, const std::string& text, size_t most) {
  if (text.size() <= most) return {};
  return fail(Code::kUsage, "{} has {} bytes; keep it to {}", what, text.size(), most);
}

}  // namespace gl::daemon
