#include "daemon/report/notice_text.h"

#include "os/host_name.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

using protocol::JobView;

std::string what_happened(NoticeKind kind, const JobView& job) {
  if (kind == NoticeKind::kNearLimit) {
    return "is near its time limit of " + format_duration(job.time_limit.value_or(Duration()));
  }
  if (kind == NoticeKind::kWarning) return "has a warning";
  switch (job.state) {
    case JobState::kCancelled: return "was cancelled";
    case JobState::kTimedOut: return "timed out";
    case JobState::kLost: return "was lost";
    default: return std::string(name_of(job.state));
  }
}

std::string headline(const Notice& notice, const std::optional<JobView>& job) {
  const NoticeKind kind = notice.kind;
  if (!job && kind != NoticeKind::kTest)
    return formatted("On {}, {}", os::host_name(), printable(notice.text));
  if (!job) return "A test of gpu-lease's notifications from " + os::host_name();
  return formatted("{} {}{} {} on {}{}", job->tasks ? "Sweep" : "Job", job->id,
                   job->name.empty() ? "" : formatted(" ({})", printable(job->name)),
                   what_happened(kind, *job), os::host_name(),
                   job->simulated ? " (simulated GPUs)" : "");
}

std::string details(const Notice& notice, const JobView& job) {
  std::string text;
  const auto line = [&text](const char* label, const std::string& value) {
    if (!value.empty()) text += formatted("{}: {}\n", label, shorten(printable(value), 500));
  };
  line("User", job.user);
  line("Command", job.shown_command());
  line("Warning", notice.text);
  if (notice.kind == NoticeKind::kWarning) return text;
  if (notice.kind == NoticeKind::kNearLimit)
    return text + formatted("For more time: gpuq extend {} 2h\n", job.id);
  line("Result", job.reason);
  if (job.started_at && job.ended_at)
    line("Run time", format_duration(*job.ended_at - *job.started_at));
  line("GPUs", comma_list(job.gpus));
  line("Output", job.stdout_path.value_or(""));
  line("Commit", job.snapshot.commit);
  return text + formatted("More: gpuq show {}\n", job.id);
}

/// Slack reads mentions and links between angle brackets even with its markup off.
std::string for_slack(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '&') {
      escaped += "&amp;";
    } else if (c == '<' || c == '>') {
      escaped += c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace

protocol::Delivery compose_delivery(const Config& config, const Notice& notice,
                                    const std::optional<JobView>& job, const std::string& address) {
  const Channel channel = notice.channel;
  const NoticeKind kind = notice.kind;
  const std::string title = headline(notice, job);
  const std::string text = formatted("{}\n\n{}", title,
                                     job                         ? details(notice, *job)
                                     : kind == NoticeKind::kTest ? "It works.\n"
                                                                 : "More: gpuq status\n");
  if (channel == Channel::kSlack) {
    return {.channel = channel,
            .recipient = config.slack_url,
            .body = protocol::encode_record(protocol::SlackPayload{for_slack(text)})};
  }
  if (channel == Channel::kWebhook) {
    return {.channel = channel,
            .recipient = config.webhook_url,
            .body = protocol::encode_record(
                protocol::WebhookPayload{kind, os::host_name(), title, job})};
  }
  protocol::Delivery mail{channel, address, config.mail,
                          "[gpu-lease] " + (job ? title : title.substr(0, title.find(';'))), text};
  if (mail.mail.from.empty()) mail.mail.from = "gpu-lease@" + os::host_name();
  return mail;
}

}  // namespace gl::daemon
