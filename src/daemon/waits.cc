#include "daemon/waits.h"

#include "protocol/codec.h"

namespace gl::daemon {

void Waits::add(const protocol::WaitRequest& request, Connection& client) {
  until_started_[request.job][client.defer()] = request.until_started;
  client.when_closed([this, id = request.job, closed = client.weak_from_this()] {
    const auto waiting = until_started_.find(id);
    if (waiting == until_started_.end()) return;
    waiting->second.erase(closed.lock());
    if (waiting->second.empty()) until_started_.erase(waiting);
  });
}

void Waits::on_change(const Job& job) {
  const auto waiting = until_started_.find(job.id);
  if (waiting == until_started_.end()) return;
  const std::string reply = protocol::encode_reply(describe_(job));
  std::erase_if(waiting->second, [&](const auto& entry) {
    const bool due = job.ended() || entry.second;
    if (due) entry.first->reply(reply);
    return due;
  });
  if (waiting->second.empty()) until_started_.erase(waiting);
}

}  // namespace gl::daemon
