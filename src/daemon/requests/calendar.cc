#include "daemon/requests/requests.h"

namespace gl::daemon {

Result<> handle(const Looking& with, const Call& call,
                const protocol::CalendarRequest& /*request*/) {
  with.readings.when_fresh(*call.client, [&with, call](const auto& /*freshness*/) {
    call.reply(with.views.calendar());
  });
  return {};
}

}  // namespace gl::daemon
