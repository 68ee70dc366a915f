#include "daemon/requests/requests.h"
#include "store/history.h"

namespace gl::daemon {
namespace {

protocol::UsageRow row_for(const Reporting& with, Grouping by, const TallyKey& key,
                           const Tally& sum) {
  constexpr double kHourMs = 3'600'000;
  protocol::UsageRow row{.held_h = static_cast<double>(sum.held_ms) / kHourMs,
                         .busy_h = static_cast<double>(sum.busy_ms) / kHourMs,
                         .jobs = sum.jobs,
                         .failures = sum.failures};
  if (sum.jobs > 0) row.mean_wait = Duration(sum.wait_ms / sum.jobs);
  if (by == Grouping::kUser || by == Grouping::kAgent) row.user = with.users.name(key.uid);
  if (by == Grouping::kAgent) row.agent = key.agent;
  if (by == Grouping::kTime) row.at = std::chrono::seconds(key.start_s);
  if (by == Grouping::kGpu) row.uuid = key.gpu;
  if (const Gpu* gpu = by == Grouping::kGpu ? with.gpus.find(key.gpu) : nullptr)
    row.gpu = gpu->names.index;
  return row;
}

void send_usage(const Reporting& with, const Call& call, const protocol::UsageRequest& request,
                const store::Tallies& sums) {
  for (const auto& [key, sum] : sums) with.users.name(key.uid);
  // This waits for those names.
  with.readings.when_fresh(*call.client, [&with, call, request, sums](const auto& /*freshness*/) {
    protocol::UsageReport report{request.since, request.by, with.gpus.simulated()};
    for (const auto& [key, sum] : sums) report.rows.push_back(row_for(with, request.by, key, sum));
    std::stable_sort(report.rows.begin(), report.rows.end(), [](const auto& a, const auto& b) {
      return std::tie(a.at, a.gpu, b.held_h) < std::tie(b.at, b.gpu, a.held_h);
    });
    call.reply(report);
  });
}

}  // namespace

Result<> handle(const Reporting& with, const Call& call, const protocol::UsageRequest& request) {
  const auto read = [&with, request] {
    const int64_t since = std::chrono::floor<std::chrono::seconds>(request.since).count();
    return store::read_tallies(with.database, since - since % kTallySeconds, request.by);
  };
  const auto send = [&with, call, request](const Result<store::Tallies>& sums) {
    if (!sums) return call.refuse_if_failed(cannot_read(sums.error()));
    send_usage(with, call, request, *sums);
  };
  // After a reading, which ends the jobs that have only just finished.
  with.readings.when_fresh(*call.client, [&with, call, read, send](const auto& /*freshness*/) {
    with.meter.count();
    with.meter.save();
    (void)with.journal.write();
    with.off_loop.run(*call.client, read, send);
  });
  return {};
}

}  // namespace gl::daemon
