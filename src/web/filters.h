// What a page may see of the daemon's replies. It never sees logs, environments or the paths of
// jobs' files, even if the server runs as their owner.
#pragma once

#include <string>

#include "base/error.h"

namespace gl::web {

/// Defined for a job, and for the replies that list jobs.
template <typename Reply>
Result<std::string> without_paths(const std::string& line);

/// For a reply that has no jobs.
Result<std::string> unchanged(const std::string& line);

/// The same error, without the path of the daemon's socket.
Error public_error(const Error& error);

}  // namespace gl::web
