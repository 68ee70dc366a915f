#include "cli/session/attachment.h"

#include <poll.h>
#include <termios.h>

#include <array>

#include "client/job_wait.h"
#include "launch/signals.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/socket.h"
#include "os/terminal.h"
#include "protocol/terminal.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;

constexpr char kDetachKey = '\x1d';  // Ctrl-]

class RawMode {
 public:
  RawMode() {
    ::tcgetattr(STDIN_FILENO, &former_);
    termios raw = former_;
    ::cfmakeraw(&raw);
    ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode() { ::tcsetattr(STDIN_FILENO, TCSADRAIN, &former_); }

 private:
  termios former_{};
};

std::string size_frame() {
  return protocol::terminal_frame(protocol::kSizeFrame,
                                  formatted("{} {}", os::terminal_height(STDOUT_FILENO),
                                            os::terminal_width(STDOUT_FILENO).value_or(80)));
}

/// Returns whether it was this side that left.
bool relay(const os::Fd& job, const launch::SignalInbox& signals) {
  const RawMode raw;
  std::string unsent = size_frame();
  for (;;) {
    const auto job_events = static_cast<short>(POLLIN | (unsent.empty() ? 0 : POLLOUT));
    std::array<pollfd, 3> ready{
        {{job.get(), job_events, 0}, {STDIN_FILENO, POLLIN, 0}, {signals.fd().get(), POLLIN, 0}}};
    ::poll(ready.data(), ready.size(), -1);
    while (const auto signal = signals.next()) {
      if (signal->number == SIGWINCH) unsent += size_frame();
      if (launch::would_terminate(signal->number)) return true;
    }
    std::string shown;
    const ssize_t got = os::receive_some(job, shown);
    if (got == 0 || (got < 0 && errno != EAGAIN)) return false;
    if (!os::write_all(STDOUT_FILENO, shown)) return true;

    bool leaving = false;
    if (ready[1].revents != 0) {
      std::array<char, protocol::kLongestFrame> buffer{};
      const ssize_t typed = ::read(STDIN_FILENO, buffer.data(), buffer.size());
      const std::string_view keys(buffer.data(), std::max<ssize_t>(typed, 0));
      leaving = typed <= 0 || keys.find(kDetachKey) != std::string_view::npos;
      unsent +=
          protocol::terminal_frame(protocol::kKeysFrame, keys.substr(0, keys.find(kDetachKey)));
    }
    if (!unsent.empty()) unsent.erase(0, std::max<ssize_t>(os::send_some(job, unsent), 0));
    if (leaving) return true;
  }
}

/// Nothing if the wait was interrupted.
Result<std::optional<protocol::JobView>> await_start(const EndpointOptions& endpoint, JobId id,
                                                     const launch::SignalInbox& signals) {
  JobWait start(endpoint, {id, true});
  for (;;) {
    auto job = start.await(std::nullopt, signals.fd().get());
    if (!job || *job) return job;
    while (const auto signal = signals.next()) {
      if (launch::would_terminate(signal->number)) return job;
      if (launch::is_stop_signal(signal->number)) launch::suffer(signal->number);
    }
  }
}

Result<> check_attachable(const protocol::JobView& job) {
  if (!job.terminal)
    return fail(Code::kUsage, "job {} is not interactive; '{} logs {} -f' follows its output",
                job.id, program_name(), job.id);
  if (job.uid != ::geteuid())
    return fail(Code::kDenied, "job {} belongs to {}, who alone can attach to it", job.id,
                job.user);
  if (!has_terminal())
    return fail(Code::kUsage, "attaching needs a terminal; over SSH, use ssh -t");
  return {};
}

int report_end(const protocol::JobView& job) {
  if (job.state != JobState::kSucceeded)
    say(formatted("job {} {}: {}", job.id, name_of(job.state), job.reason));
  return exit_status_of(job);
}

}  // namespace

bool has_terminal() {
  return os::terminal_width(STDIN_FILENO) && os::terminal_width(STDOUT_FILENO) &&
         !os::is_in_background(STDIN_FILENO);
}

Result<int> attach(const EndpointOptions& endpoint, JobId id, bool cancel_if_interrupted) {
  const auto first = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{id});
  if (!first) return pass_on(first);
  if (auto allowed = check_attachable(*first); !allowed) return pass_on(allowed);
  const auto signals = launch::SignalInbox::open();
  if (!signals) return pass_on(signals);
  if (first->state == JobState::kQueued)
    say(formatted("job {} is waiting: {}; it {}", id, first->reason,
                  start_phrase(first->expected)));
  const auto started = await_start(endpoint, id, *signals);
  if (!started) return pass_on(started);
  const auto& job = *started;
  if (!job) {
    if (cancel_if_interrupted)
      (void)ask_daemon<protocol::Outcomes>(endpoint, protocol::KillRequest{{id}});
    return kExitSignalBase + SIGINT;
  }

  bool left = false;
  if (const os::Fd terminal = os::connect_to(job->terminal.value_or(""))) {
    say(formatted("attached to job {}; Ctrl-] detaches", id));
    left = relay(terminal, *signals);
  } else if (job->ended_at) {
    say(formatted("job {} has ended; '{} logs {}' has its output", id, program_name(), id));
  }
  signals->restore();
  const auto ended = left ? std::optional<protocol::JobView>()
                          : JobWait(endpoint, {id}).await(os::monotonic_time() + 2s);
  if (!ended) return pass_on(ended);
  if (const auto& last = *ended) return report_end(*last);
  print("\n");
  say(formatted("{0} job {1}, which runs on; '{2} attach {1}' returns to it",
                left ? "detached from" : "cut off from", id, program_name()));
  return 0;
}

}  // namespace gl::cli
