#pragma once

#include <set>

#include "model/facts.h"

namespace gl::daemon {

/// The owner and ACL that let in root, these users and these groups, and nobody else.
FileAccess access_for(const std::set<UserId>& users, const std::set<uint32_t>& groups);

/// Fails with kNotFound unless the path is a character device.
Result<FileAccess> access_of_device(const std::string& path);
Result<> set_access(const std::string& path, const FileAccess& access);

}  // namespace gl::daemon
