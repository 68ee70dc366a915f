#include "daemon/report/subscriptions.h"

#include "protocol/codec.h"

namespace gl::daemon {

void Subscriptions::on_change(const JobChange& change) {
  const Job& job = change.job;
  switch (change.kind) {
    case JobChange::kAdded:
      // An adopted job is never queued, so its start is the first news of it.
      if (job.rules().keeper != Keeper::kProcess) tell_of(job);
      break;
    case JobChange::kStarted:
    case JobChange::kEnded: answer_waiters(job); [[fallthrough]];
    case JobChange::kProgressed:
    case JobChange::kAdjusted:
    case JobChange::kRequeued: tell_of(job); break;
    default: break;
  }
}

// ---- Waiters

void Subscriptions::add_waiter(Connection& client, JobId id, bool until_started) {
  waiters_[id][client.defer()] = until_started;
  client.when_closed([this, id, closed = client.weak_from_this()] {
    const auto waiting = waiters_.find(id);
    if (waiting == waiters_.end()) return;
    waiting->second.erase(closed.lock());
    if (waiting->second.empty()) waiters_.erase(waiting);
  });
}

void Subscriptions::answer_waiters(const Job& job) {
  const auto waiting = waiters_.find(job.id);
  if (waiting == waiters_.end()) return;
  const std::string reply = protocol::encode_reply(views_.job(job, kUsualHorizon));
  std::erase_if(waiting->second, [&](const auto& entry) {
    const auto& [client, until_started] = entry;
    const bool is_due = job.has_ended() || until_started;
    if (is_due) client->reply(reply);
    return is_due;
  });
  if (waiting->second.empty()) waiters_.erase(waiting);
}

// ---- Followers

Result<> Subscriptions::add_follower(Connection& client) {
  constexpr int kMostPerUser = 64;
  const auto is_same_user = [&](const auto& one) {
    return one.first->peer().uid == client.peer().uid;
  };
  if (std::count_if(followers_.begin(), followers_.end(), is_same_user) >= kMostPerUser) {
    return fail(Code::kLimit, "you follow events on {} connections, the most allowed; close one",
                kMostPerUser);
  }
  followers_[client.defer()] = false;
  client.when_closed([this, closed = client.weak_from_this()] {
    followers_.erase(closed.lock());
    if (followers_.empty()) last_told_.clear();
  });
  client.send(protocol::encode_reply(views_.gpus_event()));
  return {};
}

/// With an empty line, it only tells those who have caught up that they missed something.
void Subscriptions::broadcast(const std::string& line) {
  for (auto& [client, has_missed] : followers_) {
    if (client->has_unsent()) {
      has_missed = has_missed || !line.empty();
    } else if (std::exchange(has_missed, false)) {
      client->send(formatted("{}\n{}", protocol::kMissedEvent, line));
    } else if (!line.empty()) {
      client->send(line);
    }
  }
}

void Subscriptions::tell_of(const Job& job) {
  // A sweep's events stand for those of its tasks until they start.
  const bool is_new_task = job.sweep_id != 0 && job.is_queued() && job.attempt->number == 1 &&
                           !last_told_.contains(job.id);
  if (followers_.empty() || is_new_task || !job.is_announced() || job.is<Releasing>()) return;
  const Summary summary{job.state(), job.is<Lingering, Stopping>() ? job.phase() : Phase::kCommand,
                        job.attempt->number, job.terms, job.promoted};
  const auto [last, is_first] = last_told_.try_emplace(job.id, summary);
  if (is_first || std::exchange(last->second, summary) != summary)
    pending_.push_back(views_.plain_job(job));
  if (job.has_ended()) last_told_.erase(last);
  if (!users_.busy()) send_pending();
}

void Subscriptions::send_pending() {
  for (protocol::JobView& job : std::exchange(pending_, {})) {
    job.user = users_.name(job.uid);
    broadcast(protocol::encode_reply(protocol::JobEvent{.job = std::move(job)}));
  }
}

void Subscriptions::tell_of_gpus() {
  if (followers_.empty()) return;
  send_pending();
  const std::string line = protocol::encode_reply(views_.gpus_event());
  broadcast(std::exchange(last_gpus_event_, line) == line ? "" : line);
}

}  // namespace gl::daemon
