#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

protocol::UsageRow row_for(Daemon& daemon, Grouping by, const TallyKey& key, const Tally& sum) {
  constexpr double kHourMs = 3'600'000;
  protocol::UsageRow row{.held_h = static_cast<double>(sum.held_ms) / kHourMs,
                         .busy_h = static_cast<double>(sum.busy_ms) / kHourMs,
                         .jobs = sum.jobs,
                         .failures = sum.failures};
  if (sum.jobs > 0) row.mean_wait = Duration(sum.wait_ms / sum.jobs);
  if (by == Grouping::kUser || by == Grouping::kAgent) row.user = daemon.users.name(key.uid);
  if (by == Grouping::kAgent) row.agent = key.agent;
  if (by == Grouping::kTime) row.at = std::chrono::seconds(key.start_s);
  if (by == Grouping::kGpu) row.uuid = key.gpu;
  if (const Gpu* gpu = by == Grouping::kGpu ? daemon.monitor.find(key.gpu) : nullptr)
    row.gpu = gpu->names.index;
  return row;
}

}  // namespace

void handle(const Call& call, const protocol::UsageRequest& request) {
  // After a reading, which ends the jobs that have only just finished.
  call.daemon.when_fresh(call.client, [&daemon = call.daemon, client = call.client.defer(),
                                       request](const auto& /*freshness*/) {
    daemon.meter.sample();
    daemon.meter.save();
    (void)daemon.ledger.flush();
    const int64_t since = std::chrono::floor<std::chrono::seconds>(request.since).count();
    auto sums = daemon.ledger.store().tallies(since - since % kTallySeconds, request.by);
    if (!sums) return client->refuse(sums.error());
    for (const auto& [key, sum] : *sums) daemon.users.name(key.uid);
    daemon.when_fresh(*client, [&daemon, client, request,
                                sums = std::move(*sums)](const auto& /*freshness*/) {
      protocol::UsageReport report{request.since, request.by, daemon.monitor.simulated()};
      for (const auto& [key, sum] : sums)
        report.rows.push_back(row_for(daemon, request.by, key, sum));
      std::stable_sort(report.rows.begin(), report.rows.end(), [](const auto& a, const auto& b) {
        return std::tie(a.at, a.gpu, b.held_h) < std::tie(b.at, b.gpu, a.held_h);
      });
      client->reply(protocol::encode_reply(report));
    });
  });
}

}  // namespace gl::daemon
