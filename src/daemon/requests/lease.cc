// The protocol of the earlier Go gpu-lease: a lease that lasts as long as its connection.

#include "daemon/jobs/process_owners.h"
#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

Result<GpuRequest> gpus_asked_for(const protocol::LeaseRequest& request) {
  if (request.ids.empty() && request.count < 1) {
    return fail(Code::kUsage, R"(a lease needs "ids", or a "count" of 1 or more)");
  }
  if (!request.ids.empty() && request.count != 0 && request.count != std::ssize(request.ids)) {
    return fail(Code::kUsage, R"("count" and "ids" disagree; give only one of them)");
  }
  GpuRequest gpus{.count = request.count};
  for (const int index : request.ids) gpus.ids.push_back(std::to_string(index));
  return gpus;
}

std::string lease_reply(const protocol::Granted& grant) {
  protocol::LeaseReply reply{.lease = formatted("lease-{}", grant.job)};
  for (const GpuNames& gpu : grant.gpus) reply.ids.push_back(gpu.index);
  return protocol::encode_reply(reply);
}

Result<> admit_lease(const Leasing& with, const Call& call, const protocol::LeaseRequest& request) {
  if (with.lock.is_on())
    return fail(
        Code::kDenied,
        "this machine locks its GPUs, so it gives no lease without a command; use 'gpu-lease run'");
  const auto gpus = gpus_asked_for(request);
  if (!gpus) return pass_on(gpus);
  const auto process = with.processes.inspect(call.pid());
  const Job* parent = ProcessOwners(with.table, with.processes)
                          .enclosing_job(call.pid(), with.processes.jobs_around(call.pid()));
  const Spec spec{.gpus = *gpus,
                  .command = formatted("(held by pid {}, {})", call.pid(),
                                       process ? process->name : "not visible")};
  Job draft = draft_from({spec}, JobKind::kConnection, call.uid());
  draft.parent = parent != nullptr ? parent->id : 0;
  draft.status = Arriving{.waits = request.wait};
  auto job = with.admission.complete(call, std::move(draft), request.wait ? 1 : 0);
  if (!job) return pass_on(job);

  call.client->keep_open();
  call.client->when_closed([&with, id = job->id] {
    if (const Job* still = with.table.find(id)) {
      with.engine.stop(id, still->has_lease() ? StopCause::kFinished : StopCause::kCallerLeft,
                       "its connection was closed");
    }
  });
  with.engine.arrive(std::move(*job),
                     std::make_shared<ReplyClient>(*call.client, lease_reply, ReplyClient::kClose));
  return {};
}

}  // namespace

Result<> handle(const Leasing& with, const Call& call, const protocol::LeaseRequest& request) {
  with.admission.when_ready(call, 1,
                            [&with, call, request] { return admit_lease(with, call, request); });
  return {};
}

Result<> handle(const Looking& with, const Call& call,
                const protocol::LeaseTableRequest& /*request*/) {
  with.readings.when_fresh(*call.client, [&with, call](const auto& /*freshness*/) {
    protocol::LeaseTable table;
    const Pool pool = with.inventory.pool_of(0);
    for (const Lease& lease : pool.leases) {
      for (const size_t gpu : lease.gpus)
        table.leases.try_emplace(std::to_string(pool.gpus[gpu].reading->names.index),
                                 formatted("lease-{}", lease.id));
    }
    call.reply(table);
  });
  return {};
}

}  // namespace gl::daemon
