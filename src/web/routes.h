#pragma once

#include <httplib.h>

#include "client/endpoint.h"

namespace gl::web {

/// Enough that the streams of /news cannot take them all.
constexpr int kServerThreads = 96;

/// The page, what it asks for, and /metrics. Call it once, and leave the program by `_exit`: it
/// starts threads that never end.
void add_routes(httplib::Server& server, const cli::Endpoint& endpoint);

}  // namespace gl::web
