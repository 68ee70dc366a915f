#include "daemon/audience.h"

#include "protocol/codec.h"

namespace gl::daemon {

void Audience::add(Connection& client) {
  constexpr size_t kMostPerUser = 64;
  if (std::count_if(missed_.begin(), missed_.end(), [&](const auto& one) {
        return one.first->peer().uid == client.peer().uid;
      }) >= int64_t{kMostPerUser})
    return client.refuse(
        {Code::kLimit, formatted("you follow events on {} connections, the most allowed; close one",
                                 kMostPerUser)});
  missed_[client.defer()] = false;
  client.when_closed([this, closed = client.weak_from_this()] {
    missed_.erase(closed.lock());
    if (missed_.empty()) told_.clear();
  });
  client.send(protocol::encode_reply(describe_gpus_()));
}

void Audience::broadcast(const std::string& line) {
  for (auto& [client, missed] : missed_) {
    if (client->has_unsent()) {
      missed = missed || !line.empty();
    } else if (const std::string gap =
                   std::exchange(missed, false) ? formatted("{}\n", protocol::kMissedEvent) : "";
               !gap.empty() || !line.empty()) {
      client->send(gap + line);
    }
  }
}

void Audience::tell_of(const Job& job) {
  // A sweep's arrival stands for that of its tasks.
  if (empty() || (job.sweep != 0 && job.state == JobState::kQueued && job.attempt == 1)) return;
  const std::string essence = formatted(
      "{} {} {} {} {} {} {}", name_of(job.state),
      job.phase == Phase::kLeftovers || job.phase == Phase::kStopping ? name_of(job.phase) : "",
      job.attempt, job.terms.time_limit.value_or(Duration()).count(), job.terms.held,
      job.terms.priority, job.promoted);
  if (job.phase == Phase::kReleasing && !job.ended()) return;
  if (std::exchange(told_[job.id], essence) != essence) held_.push_back(describe_(job));
  if (!users_.busy()) release_held();
  if (job.ended()) told_.erase(job.id);
}

void Audience::release_held() {
  for (protocol::JobView& job : std::exchange(held_, {})) {
    job.user = users_.name(job.uid);
    broadcast(protocol::encode_reply(protocol::JobEvent{.job = std::move(job)}));
  }
}

void Audience::tell_of_gpus() {
  if (empty()) return;
  release_held();
  const std::string line = protocol::encode_reply(describe_gpus_());
  broadcast(std::exchange(told_gpus_, line) == line ? "" : line);
}

}  // namespace gl::daemon
