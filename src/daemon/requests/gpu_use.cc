#include "daemon/requests/requests.h"
#include "store/history.h"

namespace gl::daemon {

Result<> handle(const Browsing& with, const Call& call, const protocol::GpuUseRequest& request) {
  if (const UseSeries* series = with.use_log.find(request.job)) {
    call.reply(*series);
    return {};
  }
  if (const auto job = with.journal.recall(request.job); !job) return pass_on(job);
  (void)with.journal.write();
  with.off_loop.run(
      *call.client, [&with, request] { return store::read_use_series(with.database, request.job); },
      [call](const Result<UseSeries>& series) {
        if (!series) return call.refuse_if_failed(cannot_read(series.error()));
        call.reply(*series);
      });
  return {};
}

}  // namespace gl::daemon
