#pragma once

// What passes between the daemon and its own helper programs, and what they send onward.

#include <optional>
#include <string>

#include "model/context.h"
#include "model/notice.h"
#include "protocol/views.h"

namespace gl::protocol {

/// A supervisor's process name before and after it has started its command. The daemon can read
/// that also while the supervisor is stuck, and after a restart.
constexpr const char* kStartingSupervisorName = "gpu-starting";
constexpr const char* kSupervisorName = "gpu-supervisor";

/// Asks the launcher for a supervisor. It holds nothing that the job's owner wrote. With it come
/// descriptors: a connection to the daemon, the two logs, and then any cgroup and terminal socket.
struct SpawnOrder {
  JobId job = 0;
  Identity identity;
  std::string socket;
  bool has_cgroup = false;
  /// No supervisor is wanted. The one descriptor gives a directory, a NUL and the start of an
  /// output's path, and is closed when their file systems have answered.
  bool only_try_paths = false;
};

struct MailServer {
  std::string url;  ///< If it is empty, mail goes to `sendmail`.
  bool starttls = true;
  std::string username;
  std::string password;
  std::string ca_file;
  std::string sendmail = "/usr/sbin/sendmail";
  std::string from;
};

/// One message for the notifier to send.
struct Delivery {
  Channel channel = Channel::kEmail;
  std::string recipient;  ///< An address or a URL.
  MailServer mail;
  std::string subject;
  std::string body;
};

struct DeliveryResult {
  std::optional<std::string> error;
  bool permanent = false;
  std::optional<Duration> retry_after;
};

struct WebhookPayload {
  NoticeKind event = NoticeKind::kEnded;
  std::string host;
  std::string text;
  std::optional<JobView> job;
};

struct SlackPayload {
  std::string text;
  bool mrkdwn = false;
};

}  // namespace gl::protocol
