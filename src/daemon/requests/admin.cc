// Who is an admin, and the requests that only they may make of the daemon itself.

#include <unistd.h>

#include "daemon/requests/requests.h"
#include "os/identity.h"
#include "os/process.h"

namespace gl::daemon {

std::string container_of_caller(const Call& call) {
  if (::geteuid() != 0 || call.daemon.config.allow_confined) return "";
  const os::Fd pidfd = os::peer_pidfd(call.client.fd());
  std::string container = os::container_of(call.client.peer().pid);
  // Alive afterwards, so what was read under its pid was its own.
  return pidfd && !os::has_exited(pidfd) ? container : "a process that cannot be seen";
}

static bool has_admins_ids(const Call& call) {
  const UserId uid = call.client.peer().uid;
  if (uid == 0 || uid == ::geteuid()) return true;
  const Config& config = call.daemon.config;
  const auto gid = config.group_ids.find(config.admin_group);
  if (gid == config.group_ids.end()) return false;
  const auto groups = os::groups_of_peer(call.client.fd());
  return std::find(groups.begin(), groups.end(), gid->second) != groups.end();
}

bool is_admin(const Call& call) {
  return has_admins_ids(call) && container_of_caller(call).empty();
}

Result<> require_admin(const Call& call, std::string_view act) {
  if (is_admin(call)) return {};
  if (has_admins_ids(call)) {
    return fail(Code::kDenied,
                "only an admin may {}, and nobody is one from a container or sandbox ({}); run it "
                "on the host, or set submit.allow_confined",
                act, container_of_caller(call));
  }
  const std::string& group = call.daemon.config.admin_group;
  return fail(Code::kDenied, "only an admin may {}; run it as root{}", act,
              group.empty() ? "" : " or in the group " + group);
}

void handle(const Call& call, const protocol::ReloadRequest& /*request*/) {
  if (const auto allowed = require_admin(call, "reload the configuration"); !allowed)
    return call.client.refuse(allowed.error());
  call.daemon.reload([client = call.client.defer()](const Result<Strings>& remarks) {
    if (!remarks) return client->refuse(remarks.error());
    client->reply(protocol::encode_reply(protocol::Remarks{*remarks}));
  });
}

}  // namespace gl::daemon
