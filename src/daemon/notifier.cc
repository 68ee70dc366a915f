#include "daemon/notifier.h"

#include <sys/socket.h>

#include <algorithm>

#include "daemon/helper_process.h"
#include "daemon/log.h"
#include "daemon/notice_text.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/spawn.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostNoticesPerChannel = 10'000;

/// With waits that double up to an hour, about a day.
constexpr int kMostAttempts = 32;

bool gives_notice(const Job& job) {
  return !job.has_client() && job.sweep == 0 && job.kind != JobKind::kExternal;
}

}  // namespace

Result<> Notifier::load() {
  const auto stored = ledger_.store().notices();
  if (!stored) return pass_on(stored);
  for (const Notice& notice : *stored) keep(notice);
  return {};
}

bool Notifier::can_mail() const {
  return !config_.mail.url.empty() || os::exists(config_.mail.sendmail);
}

bool Notifier::busy() const { return !notices_.empty(); }

std::string Notifier::address_of(UserId uid) {
  const auto found = config_.addresses.find(users_.name(uid));
  return found == config_.addresses.end() ? "" : found->second;
}

void Notifier::on_end(const Job& job) {
  if (!gives_notice(job)) return;
  const bool as_meant = job.state == JobState::kSucceeded || job.state == JobState::kCancelled;
  post(job, as_meant ? NoticeKind::kEnded : NoticeKind::kFailed);
}

void Notifier::notice_near_limits() {
  for (const JobId id : ledger_.running()) {
    LiveJob& job = ledger_.jobs().at(id);
    if (!gives_notice(job) || job.limit_notified || job.phase >= Phase::kStopping ||
        !job.limit_due || !job.terms.time_limit)
      continue;
    // A short job is not near its limit as soon as it starts.
    if (*job.limit_due - os::monotonic_time() >
        std::min(config_.near_limit, *job.terms.time_limit / 4))
      continue;
    job.limit_notified = true;
    ledger_.save_later(job);
    post(job, NoticeKind::kNearLimit);
  }
}

void Notifier::warn(LiveJob& job, const std::string& text) {
  job.tracking().complaint = text;
  log("job {} is warned: {}", job.id, text);
  if (const auto client = job.client.lock(); client && job.has_command())
    client->send(protocol::encode_event(protocol::Warned{text}));
  post(job, NoticeKind::kWarning, text);
}

void Notifier::warn(UserId uid, const std::string& text) {
  post({.kind = NoticeKind::kWarning, .text = text, .uid = uid}, !config_.addresses.empty());
}

void Notifier::alert(const std::string& text) {
  log("{}", text);
  post({.kind = NoticeKind::kAlert, .text = text}, !config_.admin_email.empty());
}

void Notifier::post(const Job& job, NoticeKind kind, const std::string& text) {
  post({.job = job.id, .kind = kind, .text = text, .uid = job.uid},
       !job.spec->email.empty() || !config_.addresses.empty());
}

void Notifier::post(Notice notice, bool has_address) {
  if (std::find(config_.notice_kinds.begin(), config_.notice_kinds.end(), name_of(notice.kind)) ==
      config_.notice_kinds.end())
    return;
  const bool by_mail = has_address && can_mail();
  for (const auto& [channel, wanted] : {std::pair{Channel::kEmail, by_mail},
                                        {Channel::kSlack, !config_.slack_url.empty()},
                                        {Channel::kWebhook, !config_.webhook_url.empty()}}) {
    if (!wanted) continue;
    if (outboxes_.at(static_cast<size_t>(channel)).by_due_time.size() >= kMostNoticesPerChannel) {
      log("no {} notice for job {}: too many are waiting", name_of(channel), notice.job);
      continue;
    }
    notice.id = last_id_ + 1;
    notice.channel = channel;
    notice.due_at = os::wall_time();
    keep(notice);
    ledger_.save_notice_later(notice.id, notice);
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
    users_.name(notice.uid);
    // The owner's name goes in the text, and finds the address.
    const Duration from = users_.busy() ? now + 50ms : std::max(due_at, outbox.closed_until);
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
  const auto job = ledger_.recall(notice.job);
  protocol::Delivery delivery;
  if (notice.job == 0) {
    delivery = compose_delivery(
        config_, notice, std::nullopt,
        notice.kind == NoticeKind::kAlert ? config_.admin_email : address_of(notice.uid));
  } else if (job && !(notice.kind == NoticeKind::kNearLimit && job->ended())) {
    delivery = compose_delivery(config_, notice, describe_(*job),
                                job->spec->email.empty() ? address_of(job->uid) : job->spec->email);
  }
  const auto done = [this, notice](const protocol::DeliveryResult& result) {
    on_result(notice, result);
  };
  if (delivery.recipient.empty()) return loop_.post([done] { done({}); });
  attempt(delivery, done);
}

void Notifier::attempt(const protocol::Delivery& delivery,
                       const std::function<void(const protocol::DeliveryResult&)>& done) {
  auto helper =
      start_helper(loop_, "gpu-lease-notify", os::own_environment(), os::Framing::kStream);
  if (!helper) return loop_.post([done, error = helper.error()] { done({error.message}); });
  os::send_some(helper->socket, protocol::encode_record(delivery));
  ::shutdown(helper->socket.get(), SHUT_WR);
  const auto answer = std::make_shared<FdWatch>(loop_, std::move(helper->socket));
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
    const Duration back_off =
        std::min<Duration>(config_.first_retry * (1 << std::min(notice.attempts - 1, 16)), 1h);
    notice.due_at = os::wall_time() + result.retry_after.value_or(back_off);
    if (result.retry_after) outbox.closed_until = notice.due_at;
    keep(notice);
  } else {
    notices_.erase(notice.id);
  }
  ledger_.save_notice_later(notice.id, again ? std::optional(notice) : std::nullopt);
  (void)ledger_.flush();  // So that a crash does not send it twice.
  send_those_due();
}

}  // namespace gl::daemon
