#pragma once

#include <httplib.h>

#include <string>

namespace gl::web {

bool is_loopback(const std::string& host);

/// The host and the port of "host:port", "[::1]:port", "host" or ":port".
std::pair<std::string, std::string> split_address(const std::string& text);

/// Returns whether it has refused the request, and answered it. With no token, the server must be
/// listening on loopback.
bool turn_away(const std::string& token, const httplib::Request& request,
               httplib::Response& response);

}  // namespace gl::web
