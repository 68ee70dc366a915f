#include "daemon/runtime/user_lookup.h"

#include <grp.h>
#include <pwd.h>

#include <vector>

#include "base/text.h"

namespace gl::daemon {
namespace {

constexpr size_t kEntrySize = size_t{64} * 1024;

}  // namespace

std::optional<std::string> find_user_name(UserId uid) {
  std::vector<char> buffer(kEntrySize);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return found->pw_name;
}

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

}  // namespace gl::daemon
