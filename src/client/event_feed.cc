#include "client/event_feed.h"

#include <poll.h>

namespace gl::cli {

Result<> EventFeed::open() {
  auto link = DaemonLink::connect(endpoint_);
  auto first = link ? link->ask_line(protocol::EventsRequest{}) : pass_on(link);
  const auto accepted = first ? protocol::decode_event(*first) : pass_on(first);
  if (!accepted) return pass_on(accepted);
  link_ = std::move(*link);
  if (std::exchange(has_followed_, true)) unread_.emplace_back(protocol::kMissedEvent);
  unread_.push_back(std::move(*first));
  while (auto line = link_->next_line()) unread_.push_back(std::move(*line));
  return {};
}

Strings EventFeed::next(Duration patience, int other) {
  constexpr Duration kRetry = std::chrono::milliseconds(250);
  if (!link_ && !open()) patience = std::min(patience, kRetry);
  std::array<pollfd, 2> ready{{{link_ ? link_->fd().get() : -1, POLLIN, 0}, {other, POLLIN, 0}}};
  ::poll(ready.data(), ready.size(), unread_.empty() ? static_cast<int>(patience.count()) : 0);
  if (link_ && ready[0].revents != 0) {
    const bool open = link_->receive();
    while (auto line = link_->next_line()) unread_.push_back(std::move(*line));
    if (!open) {
      link_.reset();
      unread_.emplace_back();
    }
  }
  return std::exchange(unread_, {});
}

}  // namespace gl::cli
