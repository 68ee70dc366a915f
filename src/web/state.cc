#include "web/state.h"

#include <thread>

#include "os/clock.h"

namespace gl::web {
namespace {

using namespace std::chrono_literals;

void hide_paths(std::vector<protocol::JobView>& jobs) {
  for (protocol::JobView& job : jobs) {
    job.directory = job.stdout_path = job.stderr_path = job.terminal = std::nullopt;
    job.slurm_labels.clear();
    if (job.state != JobState::kQueued) job.reason.clear();
  }
}

template <typename Reply>
std::string as_value(const Result<Reply>& reply) {
  return reply ? std::string(trim(protocol::encode_reply(*reply))) : "null";
}

}  // namespace

Result<protocol::Overview> State::overview() const {
  return cli::ask_daemon<protocol::Overview>(endpoint_,
                                             protocol::OverviewRequest{.most_queued = 200});
}

void State::follow(cli::EventFeed& feed) {
  for (;;) {
    const Strings lines = feed.next(1h);
    if (lines.empty()) continue;
    {
      const std::lock_guard lock(news_mutex_);
      ++version_;
      ends_ += std::count_if(lines.begin(), lines.end(), [](const std::string& line) {
        return !line.starts_with(R"({"ok":true,"event":"gpus")");
      });
    }
    news_.notify_all();
    std::this_thread::sleep_for(250ms);  // One look serves for a burst of events.
  }
}

uint64_t State::await_news(uint64_t seen, Duration patience) {
  std::unique_lock lock(news_mutex_);
  news_.wait_for(lock, patience, [&] { return version_ != seen; });
  return version_;
}

void State::refresh_past() {
  const Duration now = os::wall_time();
  auto history = cli::ask_daemon<protocol::History>(
      endpoint_, protocol::HistoryRequest{.since = now - 24h, .limit = 500});
  if (history) hide_paths(history->jobs);
  past_ = formatted(R"("history":{},"by_time":{},"by_user":{})", as_value(history),
                    as_value(cli::ask_daemon<protocol::UsageReport>(
                        endpoint_, protocol::UsageRequest{now - 24h, Grouping::kTime})),
                    as_value(cli::ask_daemon<protocol::UsageReport>(
                        endpoint_, protocol::UsageRequest{now - 7 * 24h, Grouping::kUser})));
  past_at_ = history ? now : Duration();
}

std::string State::json() {
  const std::lock_guard lock(json_mutex_);
  std::unique_lock news_lock(news_mutex_);
  const auto [version, ends] = std::pair(version_, ends_);
  news_lock.unlock();
  const bool past_is_old =
      std::exchange(past_ends_, ends) != ends || os::wall_time() - past_at_ > 1min;
  if (past_is_old) refresh_past();
  if (std::exchange(json_version_, version) == version && !past_is_old) return json_;
  auto present = overview();
  if (present) hide_paths(present->jobs);
  return json_ = formatted(R"({{"now":{},"status":{},{}}})", os::wall_time().count() / 1000,
                           as_value(present), past_);
}

}  // namespace gl::web
