// The protocol of the earlier Go gpu-lease: a lease that lasts as long as its connection.

#include "daemon/requests/admission.h"

namespace gl::daemon {
namespace {

Result<GpuRequest> cards_asked_for(const protocol::LeaseRequest& request) {
  if (request.ids.empty() && request.count < 1) {
    return fail(Code::kUsage, R"(a lease needs "ids", or a "count" of 1 or more)");
  }
  if (!request.ids.empty() && request.count != 0 && request.count != std::ssize(request.ids)) {
    return fail(Code::kUsage, R"("count" and "ids" disagree; give only one of them)");
  }
  GpuRequest cards{.count = request.count};
  for (const int index : request.ids) cards.ids.push_back(std::to_string(index));
  return cards;
}

Result<> admit(const Call& call, const protocol::LeaseRequest& request) {
  Daemon& daemon = call.daemon;
  const os::Credentials& peer = call.client.peer();
  if (daemon.lock.is_on())
    return fail(
        Code::kDenied,
        "this machine locks its GPUs, so it gives no lease without a command; use 'gpu-lease run'");
  const auto cards = cards_asked_for(request);
  if (!cards) return pass_on(cards);
  const auto process = os::inspect_process(peer.pid);
  const LiveJob* parent =
      daemon.tenants.enclosing_job(peer.pid, daemon.containment.locate(peer.pid));
  Job draft;
  draft.parent = parent != nullptr ? parent->id : 0;
  draft.kind = JobKind::kConnection;
  draft.uid = peer.uid;
  draft.spec.edit().command =
      formatted("(held by pid {}, {})", peer.pid, process ? process->name : "not visible");
  draft.spec.edit().gpus = *cards;
  auto complete = complete_job(call, std::move(draft), request.wait ? 1 : 0);
  if (!complete) return pass_on(complete);

  LiveJob& job = daemon.ledger.add(std::move(*complete));
  job.client = call.client.weak_from_this();
  job.waits = request.wait;
  call.client.keep_open();
  call.client.when_closed([&daemon, id = job.id] {
    LiveJob* held = daemon.ledger.find(id);
    if (held == nullptr) return;
    const bool started = held->state == JobState::kRunning;
    daemon.lifecycle.stop(*held, started ? JobState::kSucceeded : JobState::kCancelled,
                          "its connection was closed");
  });
  daemon.dispatcher.enqueue(job);
  return {};
}

}  // namespace

void handle(const Call& call, const protocol::LeaseRequest& request) {
  admit_when_cards_known(call, [request](const Call& now) { return admit(now, request); });
}

void handle(const Call& call, const protocol::LeaseTableRequest& /*request*/) {
  call.daemon.when_fresh(call.client, [&daemon = call.daemon,
                                       client = call.client.defer()](const auto& /*freshness*/) {
    protocol::LeaseTable table;
    const Pool pool = daemon.pools.pool_of(0);
    for (const Lease& lease : pool.leases) {
      for (const size_t card : lease.gpus)
        table.leases.try_emplace(std::to_string(pool.gpus[card].reading->names.index),
                                 formatted("lease-{}", lease.id));
    }
    client->reply(protocol::encode_reply(table));
  });
}

}  // namespace gl::daemon
