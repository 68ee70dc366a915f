#include "daemon/user_names.h"

#include <pwd.h>

#include <vector>

#include "os/clock.h"

namespace gl::daemon {
namespace {

constexpr Duration kLifetime = std::chrono::minutes(10);

std::optional<std::string> look_up(UserId uid) {
  std::vector<char> buffer(size_t{64} * 1024);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return found->pw_name;
}

}  // namespace

const std::string& UserNames::name(UserId uid) {
  const auto [entry, is_new] = entries_.try_emplace(uid);
  const Duration now = os::monotonic_time();
  if (is_new) entry->second.name = std::to_string(uid);
  if (is_new || now - entry->second.asked_at > kLifetime) {
    entry->second.asked_at = now;
    ++pending_;
    workers_.run([this, uid] {
      return [this, uid, name = look_up(uid)] {
        if (name) entries_[uid].name = *name;
        --pending_;
        on_resolved_();
      };
    });
  }
  return entry->second.name;
}

}  // namespace gl::daemon
