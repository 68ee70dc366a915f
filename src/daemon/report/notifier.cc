#include "daemon/report/notifier.h"

#include <sys/socket.h>

#include <algorithm>

#include "daemon/report/failure_text.h"
#include "daemon/report/notice_text.h"
#include "daemon/runtime/helper_process.h"
#include "daemon/runtime/log.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "protocol/view_text.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostNoticesPerChannel = 10'000;

/// With waits that double up to an hour, these attempts take about a day.
constexpr int kMostAttempts = 32;

bool gives_notice(const Job& job) { return !job.rules().has_client && job.sweep_id == 0; }

}  // namespace

Result<> Notifier::load(store::SqliteStore& store) {
  const auto stored = store.notices();
  if (!stored) return pass_on(stored);
  for (const Notice& notice : *stored) keep(notice);
  return {};
}

bool Notifier::can_mail() const {
  return !parts_.config.mail.url.empty() || os::exists(parts_.config.mail.sendmail);
}

bool Notifier::busy() const { return !notices_.empty(); }

std::string Notifier::address_of(UserId uid) {
  const auto found = parts_.config.addresses.find(parts_.users.name(uid));
  return found == parts_.config.addresses.end() ? "" : found->second;
}

void Notifier::on_change(const JobChange& change) {
  const Job& job = change.job;
  if (change.kind != JobChange::kEnded || !gives_notice(job)) return;
  const bool as_meant = job.state() == JobState::kSucceeded || job.state() == JobState::kCancelled;
  post(job, as_meant ? NoticeKind::kEnded : NoticeKind::kFailed);
}

void Notifier::notice_near_limits() {
  std::vector<JobId> notified;
  for (const auto& [id, job] : parts_.table.leased()) {
    const auto due = job->attempt->limit_due;
    const auto limit = job->terms.time_limit;
    const JobClient* client = parts_.engine.client_of(id);
    const bool has_terminal =
        job->spec->script.interactive || (client != nullptr && client->wants_updates());
    if ((!gives_notice(*job) && !has_terminal) || job->attempt->limit_notified ||
        job->is_ending() || !due || !limit)
      continue;
    // A short job is not near its limit as soon as it starts.
    if (*due - os::monotonic_time() > std::min(parts_.config.near_limit, *limit / 4)) continue;
    if (has_terminal) {
      // After a restart, its supervisor is about to connect again.
      if (client == nullptr && job->attempt->is_supervised) continue;
      parts_.engine.warn_client(
          id, formatted("its time limit ends in {}; 'gpuq extend {} 1h' asks for more",
                        protocol::time_until(*due, os::monotonic_time()), id));
    }
    if (gives_notice(*job)) post(*job, NoticeKind::kNearLimit);
    notified.push_back(id);
  }
  for (const JobId id : notified) parts_.engine.send(id, event::LimitNotified{});
}

void Notifier::warn(const Job& job, const std::string& text) {
  post(job, NoticeKind::kWarning, text);
}

void Notifier::warn(UserId uid, const std::string& text) {
  post({.kind = NoticeKind::kWarning, .text = text, .uid = uid}, !parts_.config.addresses.empty());
}

void Notifier::alert(const std::string& text) {
  log("{}", text);
  post({.kind = NoticeKind::kAlert, .text = text}, !parts_.config.admin_email.empty());
}

void Notifier::post(const Job& job, NoticeKind kind, const std::string& text) {
  const bool is_wanted = kind != NoticeKind::kEnded || job.spec->script.batch.mails_success;
  post({.job = job.id, .kind = kind, .text = text, .uid = job.uid},
       is_wanted && (!job.spec->email.empty() || !parts_.config.addresses.empty()));
}

void Notifier::post(Notice notice, bool has_address) {
  if (std::find(parts_.config.notice_kinds.begin(), parts_.config.notice_kinds.end(),
                name_of(notice.kind)) == parts_.config.notice_kinds.end())
    return;
  const bool by_mail = has_address && can_mail();
  for (const auto& [channel, wanted] : {std::pair{Channel::kEmail, by_mail},
                                        {Channel::kSlack, !parts_.config.slack_url.empty()},
                                        {Channel::kWebhook, !parts_.config.webhook_url.empty()}}) {
    if (!wanted) continue;
    if (outboxes_.at(static_cast<size_t>(channel)).by_due_time.size() >= kMostNoticesPerChannel) {
      log("no {} notice for job {}: too many are waiting", name_of(channel), notice.job);
      continue;
    }
    notice.id = last_id_ + 1;
    notice.channel = channel;
    notice.due_at = os::wall_time();
    keep(notice);
    parts_.journal.put_notice(notice.id, notice);
  }
}

void Notifier::keep(const Notice& notice) {
  notices_[notice.id] = notice;
  last_id_ = std::max(last_id_, notice.id);
  outboxes_.at(static_cast<size_t>(notice.channel)).by_due_time.emplace(notice.due_at, notice.id);
  // After the write that stores it, and after the next job has started.
  if (!std::exchange(look_is_due_, true)) next_.after(25ms, [this] { send_those_due(); });
}

void Notifier::send_those_due() {
  look_is_due_ = false;
  const Duration now = os::wall_time();
  std::optional<Duration> wake;
  for (Outbox& outbox : outboxes_) {
    if (outbox.sending || outbox.by_due_time.empty()) continue;
    const auto [due_at, id] = *outbox.by_due_time.begin();
    const Notice notice = notices_.at(id);
    parts_.users.name(notice.uid);
    // The owner's name goes in the text, and finds the address.
    const Duration from = parts_.users.busy() ? now + 50ms : std::max(due_at, outbox.closed_until);
    if (from > now) {
      wake = std::min(wake.value_or(from), from);
      continue;
    }
    outbox.by_due_time.erase(outbox.by_due_time.begin());
    outbox.sending = true;
    send(notice);
  }
  if (wake) next_.after(*wake - now, [this] { send_those_due(); });
}

void Notifier::send(const Notice& notice) {
  if (notice.job == 0) {
    return deliver(notice,
                   compose_delivery(parts_.config, notice, std::nullopt,
                                    notice.kind == NoticeKind::kAlert ? parts_.config.admin_email
                                                                      : address_of(notice.uid)));
  }
  const auto job = parts_.journal.recall(notice.job);
  const bool tells_of_end = notice.kind == NoticeKind::kEnded || notice.kind == NoticeKind::kFailed;
  // The job may have ended since, or have been revived.
  if (!job || (notice.kind != NoticeKind::kWarning && job->has_ended() != tells_of_end))
    return deliver(notice, {});
  protocol::Delivery delivery =
      compose_delivery(parts_.config, notice, parts_.views.job(*job, kUsualHorizon),
                       job->spec->email.empty() ? address_of(job->uid) : job->spec->email);
  // Logs are private, and a Slack channel or a webhook is everyone's.
  if (notice.channel != Channel::kEmail || !tells_of_end || job->state() == JobState::kSucceeded)
    return deliver(notice, delivery);
  (void)parts_.journal.write();
  worker_.run([this, notice, delivery, job = *job]() mutable {
    delivery.body += failure_text(job, parts_.files, parts_.database);
    return [this, notice, delivery] { deliver(notice, delivery); };
  });
}

void Notifier::deliver(const Notice& notice, const protocol::Delivery& delivery) {
  const auto done = [this, notice](const protocol::DeliveryResult& result) {
    on_result(notice, result);
  };
  if (delivery.recipient.empty()) return parts_.loop.post([done] { done({}); });
  attempt(delivery, done);
}

void Notifier::attempt(const protocol::Delivery& delivery,
                       const std::function<void(const protocol::DeliveryResult&)>& done) {
  auto helper =
      start_helper(parts_.loop, "gpu-lease-notify", os::own_environment(), os::Framing::kStream);
  if (!helper) return parts_.loop.post([done, error = helper.error()] { done({error.message}); });
  os::send_some(helper->socket, protocol::encode_record(delivery));
  ::shutdown(helper->socket.get(), SHUT_WR);
  const auto answer = std::make_shared<FdWatch>(parts_.loop, std::move(helper->socket));
  answer->once(FdWatch::kReadable, [answer, done] {
    std::string line;
    os::receive_some(answer->fd(), line);
    done(protocol::decode_record<protocol::DeliveryResult>(line).value_or(
        protocol::DeliveryResult{"the notifier crashed or timed out"}));
  });
}

void Notifier::on_result(Notice notice, const protocol::DeliveryResult& result) {
  Outbox& outbox = outboxes_.at(static_cast<size_t>(notice.channel));
  outbox.sending = false;
  outbox.failure = result.error;
  const bool again = result.error && !result.permanent && ++notice.attempts < kMostAttempts;
  if (result.error) {
    log("the {} notice for job {} failed, {}: {}", name_of(notice.channel), notice.job,
        again ? "and will be retried" : "for good", *result.error);
  }
  if (again) {
    const Duration back_off = std::min<Duration>(
        parts_.config.first_retry * (1 << std::min(notice.attempts - 1, 16)), 1h);
    notice.due_at = os::wall_time() + result.retry_after.value_or(back_off);
    if (result.retry_after) outbox.closed_until = notice.due_at;
    keep(notice);
  } else {
    notices_.erase(notice.id);
  }
  parts_.journal.put_notice(notice.id, again ? std::optional(notice) : std::nullopt);
  (void)parts_.journal.write();  // So that a crash does not send it twice.
  send_those_due();
}

}  // namespace gl::daemon
