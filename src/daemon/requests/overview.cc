#include "daemon/requests/requests.h"

namespace gl::daemon {

Result<> handle(const Looking& with, const Call& call, const protocol::OverviewRequest& request) {
  with.readings.when_fresh(*call.client, [&with, call, request](const auto& freshness) {
    call.client->reply(with.views.encoded_overview(request, freshness, with.lock.is_on()));
  });
  return {};
}

}  // namespace gl::daemon
