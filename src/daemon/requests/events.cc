#include "daemon/requests/requests.h"

namespace gl::daemon {

Result<> handle(const Looking& with, const Call& call, const protocol::EventsRequest& /*request*/) {
  return with.subscriptions.add_follower(*call.client);
}

}  // namespace gl::daemon
