#pragma once

#include "model/job.h"

namespace gl {

enum class Channel { kEmail, kSlack, kWebhook };

constexpr auto names_of(Channel /*unused*/) {
  return std::to_array<std::string_view>({"email", "slack", "webhook"});
}

enum class NoticeKind { kEnded, kFailed, kNearLimit, kWarning, kAlert, kTest };

constexpr auto names_of(NoticeKind /*unused*/) {
  return std::to_array<std::string_view>(
      {"ended", "failed", "near_limit", "warning", "alert", "test"});
}

/// A message that is owed. Its text is made from the job when it is sent.
struct Notice {
  int64_t id = 0;
  JobId job = 0;
  NoticeKind kind = NoticeKind::kEnded;
  Channel channel = Channel::kEmail;
  int attempts = 0;
  Duration due_at{};
  std::string text;  ///< Of a warning or an alert, which need not have a job.
  UserId uid = 0;    ///< Whom a warning is for.
};

/// One plain address, which can be neither a header, a list nor an option of sendmail's.
inline bool is_email_address(std::string_view text) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@._+-'=";
  const size_t at = text.find('@');
  return text.size() <= 254 && text.find_first_not_of(kAllowed) == std::string_view::npos &&
         at != std::string_view::npos && at > 0 && at + 1 < text.size() && at == text.rfind('@') &&
         text.front() != '-';
}

inline Error bad_address(std::string_view text) {
  return {Code::kUsage,
          formatted("--email {} is not one plain address; write it like me@example.com",
                    quoted_value(text))};
}

}  // namespace gl
