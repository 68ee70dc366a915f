#pragma once

#include <optional>
#include <string>

#include "model/job.h"

// These may block on a directory server, so the loop never calls them.
namespace gl::daemon {

std::optional<std::string> find_user_name(UserId uid);

// By name or number.
std::optional<UserId> find_user(const std::string& name);
std::optional<uint32_t> find_group(const std::string& name);

}  // namespace gl::daemon
