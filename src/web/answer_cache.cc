#include "web/answer_cache.h"

#include <algorithm>

#include "os/clock.h"
#include "protocol/codec.h"

namespace gl::web {

using namespace std::chrono_literals;

AnswerCache::AnswerCache(cli::Endpoint endpoint, int rest_factor)
    : endpoint_(std::move(endpoint)), rest_factor_(rest_factor) {
  std::thread([this] { work(); }).detach();
}

void AnswerCache::forget_unused(Duration now) {
  constexpr size_t kMostEntries = 256;
  std::erase_if(entries_, [now](const auto& one) { return now - one.second->used_at > 2min; });
  if (entries_.size() < kMostEntries) return;
  entries_.erase(std::min_element(
      entries_.begin(), entries_.end(),
      [](const auto& a, const auto& b) { return a.second->used_at < b.second->used_at; }));
}

AnswerCache::Answer AnswerCache::get(const protocol::ClientMessage& request, Filter filter,
                                     Duration needed) {
  const std::string key = protocol::encode_request(request);
  const Duration now = os::monotonic_time();
  std::unique_lock lock(mutex_);
  if (!entries_.contains(key)) {
    forget_unused(now);
    entries_[key] = std::make_shared<Entry>(Entry{request, filter});
  }
  const std::shared_ptr<Entry> entry = entries_[key];
  entry->used_at = now;
  const bool is_new = entry->tried_at == -kNever;
  const Duration enough = entry->answer.error ? std::max(needed, now - 500ms) : needed;
  if (entry->tried_at >= enough) return entry->answer;
  if (asking_ != entry || asking_since_ < enough) entry->is_wanted = true;
  changed_.notify_all();
  // A browser has six connections for all its tabs, so none is held for a daemon that is stuck.
  const Duration until = (asking_ ? asking_since_ : now) + (is_new ? 1s : 400ms);
  if (is_new || rests_until_ < until)
    changed_.wait_for(lock, until - now, [&] { return entry->tried_at >= enough; });
  return entry->answer;
}

/// The wanted entry that was tried longest ago. A new entry therefore comes first.
std::shared_ptr<AnswerCache::Entry> AnswerCache::most_wanted() const {
  const Duration now = os::monotonic_time();
  std::shared_ptr<Entry> first;
  for (const auto& [key, entry] : entries_) {
    if (now - entry->used_at > 3s) continue;  // Its page has gone on to another search.
    if (entry->is_wanted && (!first || entry->tried_at < first->tried_at)) first = entry;
  }
  return first;
}

void AnswerCache::work() {
  constexpr Duration kLongestRest = 3s;
  std::unique_lock lock(mutex_);
  for (;;) {
    const std::shared_ptr<Entry> entry = most_wanted();
    const Duration began = os::monotonic_time();
    // A new entry means that someone has just typed or clicked, so it is asked for at once.
    if (!entry || (entry->tried_at != -kNever && began < rests_until_)) {
      changed_.wait_for(lock, entry ? rests_until_ - began : 1h);
      continue;
    }
    entry->is_wanted = false;
    std::tie(asking_, asking_since_) = std::pair(entry, began);
    lock.unlock();
    auto json = ask_filtered(endpoint_, entry->request, entry->filter);
    const Duration ended = os::monotonic_time();
    lock.lock();
    asking_.reset();
    entry->tried_at = began;
    if (json) {
      entry->answer = {std::move(*json), began, os::wall_time()};
    } else {
      entry->answer.error = json.error();
    }
    rests_until_ = ended + std::min(rest_factor_ * (ended - began), kLongestRest);
    changed_.notify_all();
  }
}

}  // namespace gl::web
