// What a page may see of the daemon's replies. It never sees logs, environments or the paths of
// jobs' files, even if the server runs as their owner.
#pragma once

#include <string>

#include "client/endpoint.h"
#include "protocol/messages.h"

namespace gl::web {

/// Turns the daemon's reply into the JSON that a page may see.
using Filter = Result<std::string> (*)(const std::string& line);

/// One request on a connection of its own, and the reply as the filter leaves it.
Result<std::string> ask_filtered(const cli::Endpoint& endpoint,
                                 const protocol::ClientMessage& request, Filter filter);

/// Defined for a job, and for the replies that list jobs.
template <typename Reply>
Result<std::string> without_paths(const std::string& line);

/// For a reply that has no jobs.
Result<std::string> unchanged(const std::string& line);

/// The same error, without the path of the daemon's socket.
Error public_error(const Error& error);

}  // namespace gl::web
