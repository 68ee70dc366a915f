#include "daemon/requests/requests.h"

namespace gl::daemon {

Result<> handle(const Reloading& with, const Call& call,
                const protocol::ReloadRequest& /*request*/) {
  if (auto allowed = call.require_admin("reload the configuration"); !allowed) return allowed;
  call.client->defer();
  with.reload([call](const Result<Strings>& remarks) {
    if (!remarks) return call.client->refuse(remarks.error());
    call.reply(protocol::Remarks{*remarks});
  });
  return {};
}

}  // namespace gl::daemon
