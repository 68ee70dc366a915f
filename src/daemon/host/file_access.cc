#include "daemon/host/file_access.h"

#include <acl/libacl.h>
#include <sys/stat.h>

#include <memory>

#include "os/files.h"

namespace gl::daemon {
namespace {

template <typename T>
std::unique_ptr<T, int (*)(void*)> owned(T* object) {
  return {object, ::acl_free};
}

}  // namespace

FileAccess access_for(const std::set<UserId>& users, const std::set<uint32_t>& groups) {
  std::string named_users;
  for (const UserId uid : users) named_users += uid == 0 ? "" : formatted("user:{}:rw-,", uid);
  const uint32_t owning = groups.empty() ? 0 : *groups.begin();
  std::string named_groups;
  for (const uint32_t gid : groups)
    named_groups += gid == owning ? "" : formatted("group:{}:rw-,", gid);
  return {
      0, owning,
      formatted("user::rw-,{}group::{},{}{}other::---", named_users, groups.empty() ? "---" : "rw-",
                named_groups, named_users.empty() && named_groups.empty() ? "" : "mask::rw-,")};
}

Result<FileAccess> access_of_device(const std::string& path) {
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0 || !S_ISCHR(file.st_mode))
    return fail(Code::kNotFound, "{} is no device file", path);
  const auto acl = owned(::acl_get_file(path.c_str(), ACL_TYPE_ACCESS));
  if (!acl) return os::cannot("read the ACL of", path);
  const auto text = owned(::acl_to_any_text(acl.get(), nullptr, ',', TEXT_NUMERIC_IDS));
  if (!text) return os::cannot("read the ACL of", path);
  return FileAccess{file.st_uid, file.st_gid, text.get()};
}

Result<> set_access(const std::string& path, const FileAccess& access) {
  const auto& [owner, group, acl] = access;
  const auto entries = owned(::acl_from_text(acl.c_str()));
  if (!entries || ::chown(path.c_str(), owner, group) != 0 ||
      ::acl_set_file(path.c_str(), ACL_TYPE_ACCESS, entries.get()) != 0)
    return os::cannot("set the owner and ACL of", path);
  return {};
}

}  // namespace gl::daemon
