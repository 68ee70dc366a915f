#pragma once

#include <condition_variable>
#include <mutex>

#include "client/event_feed.h"

namespace gl::web {

/// What the page shows, looked up anew when the daemon has news. Any thread may use it.
class State {
 public:
  explicit State(cli::Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  /// Does not return.
  void follow(cli::EventFeed& feed);
  /// Waits until there is a later version than this, or patience is up, and returns the latest.
  uint64_t await_news(uint64_t seen, Duration patience);
  /// One line of JSON, with no paths.
  std::string json();
  [[nodiscard]] Result<protocol::Overview> overview() const;

 private:
  void refresh_past();

  cli::Endpoint endpoint_;
  std::mutex news_mutex_;
  std::condition_variable news_;
  uint64_t version_ = 1;
  uint64_t ends_ = 1;  ///< Counts the events that may have changed the past.

  std::mutex json_mutex_;
  uint64_t json_version_ = 0;
  uint64_t past_ends_ = 0;
  Duration past_at_{};
  std::string json_;
  std::string past_;
};

}  // namespace gl::web
