#include "daemon/runtime/user_names.h"

#include "daemon/runtime/user_lookup.h"
#include "os/clock.h"

namespace gl::daemon {
namespace {

constexpr Duration kLifetime = std::chrono::minutes(10);

}  // namespace

const std::string& UserNames::name(UserId uid) {
  const auto [entry, is_new] = entries_.try_emplace(uid);
  const Duration now = os::monotonic_time();
  if (is_new) entry->second.name = std::to_string(uid);
  if (is_new || now - entry->second.asked_at > kLifetime) {
    entry->second.asked_at = now;
    ++pending_;
    workers_.run([this, uid] {
      return [this, uid, name = find_user_name(uid)] {
        if (name) entries_[uid].name = *name;
        --pending_;
        on_resolved_();
      };
    });
  }
  return entry->second.name;
}

std::map<UserId, std::string> UserNames::snapshot() const {
  std::map<UserId, std::string> names;
  for (const auto& [uid, entry] : entries_) names[uid] = entry.name;
  return names;
}

void UserNames::find(const std::string& name, std::function<void(std::optional<UserId>)> callback) {
  workers_.run([name, callback = std::move(callback)] {
    const auto uid = find_user(name);
    return [callback, uid] { callback(uid); };
  });
}

}  // namespace gl::daemon
