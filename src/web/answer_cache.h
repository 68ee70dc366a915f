#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "protocol/messages.h"
#include "web/filters.h"

namespace gl::web {

/// Asks the daemon on a thread of its own, one request at a time, and shares each answer among all
/// pages. No page waits long for the daemon, and no number of pages keeps the daemon busy. It lasts
/// as long as the program.
class AnswerCache {
 public:
  struct Answer {
    std::string json;            ///< The latest reply; empty if none has come.
    Duration asked_at{};         ///< When that reply was asked for, on the monotonic clock.
    Duration answered_at{};      ///< When it came, on the wall clock.
    std::optional<Error> error;  ///< Of the latest try.
  };

  /// After each request the cache rests for `rest_factor` times as long as the request took, but
  /// for 3 seconds at most. A request that is new to the cache does not wait for the rest to end.
  AnswerCache(cli::Endpoint endpoint, int rest_factor);

  /// If the answer is from before `needed`, this has the daemon asked again and waits a moment for
  /// that. It may still return the old one.
  Answer get(const protocol::ClientMessage& request, Filter filter, Duration needed);

 private:
  struct Entry {
    protocol::ClientMessage request;
    Filter filter = nullptr;
    Answer answer;
    Duration tried_at = -kNever;  ///< When the latest try that has ended began.
    Duration used_at{};
    bool is_wanted = false;
  };

  void forget_unused(Duration now);
  [[nodiscard]] std::shared_ptr<Entry> most_wanted() const;
  [[noreturn]] void work();

  cli::Endpoint endpoint_;
  int rest_factor_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;  ///< By the encoded request.
  std::shared_ptr<Entry> asking_;
  Duration asking_since_{};
  Duration rests_until_{};
};

}  // namespace gl::web
