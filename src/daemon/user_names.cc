#include "daemon/user_names.h"

#include <grp.h>
#include <pwd.h>

#include <vector>

#include "os/clock.h"

namespace gl::daemon {
namespace {

constexpr Duration kLifetime = std::chrono::minutes(10);
constexpr size_t kEntrySize = size_t{64} * 1024;

std::optional<std::string> look_up(UserId uid) {
  std::vector<char> buffer(kEntrySize);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return found->pw_name;
}

}  // namespace

std::optional<UserId> find_user(const std::string& name) {
  std::vector<char> buffer(kEntrySize);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_uid : to_integer<UserId>(name);
}

std::optional<uint32_t> find_group(const std::string& name) {
  std::vector<char> buffer(16 * kEntrySize);  // It lists its members.
  group entry{};
  group* found = nullptr;
  ::getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->gr_gid : to_integer<uint32_t>(name);
}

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

void UserNames::find(const std::string& name, std::function<void(std::optional<UserId>)> callback) {
  workers_.run([name, callback = std::move(callback)] {
    const auto uid = find_user(name);
    return [callback, uid] { callback(uid); };
  });
}

}  // namespace gl::daemon
