#include <algorithm>

#include "daemon/requests/requests.h"

namespace gl::daemon {

Result<> handle(const Looking& with, const Call& call, const protocol::OverviewRequest& request) {
  protocol::OverviewRequest sorted = request;
  std::sort(sorted.only.jobs.begin(), sorted.only.jobs.end());
  with.readings.when_fresh(*call.client, [&with, call, sorted](const auto& freshness) {
    call.client->reply(
        with.views.encoded_overview(sorted, call.uid(), freshness, with.lock.is_on()));
  });
  return {};
}

}  // namespace gl::daemon
