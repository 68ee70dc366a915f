#include "web/access.h"

#include <arpa/inet.h>

#include "base/error.h"
#include "base/text.h"

namespace gl::web {
namespace {

bool is_token(std::string_view given, std::string_view token) {
  // In constant time, so that the time taken does not show how much of a guess was right.
  size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < std::min(given.size(), token.size()); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ token[i]);
  return difference == 0;
}

/// All ports of a host share its cookies, so each token has a cookie of its own name.
std::string cookie_for(const std::string& token) {
  return formatted("gpu_lease_{}={}", fingerprint(token), token);
}

bool has_cookie(const httplib::Request& request, const std::string& token) {
  const Strings cookies = split(request.get_header_value("Cookie"), "; ");
  return std::any_of(cookies.begin(), cookies.end(), [&](const std::string& cookie) {
    // The second is the name that release 0.1.0 gave it.
    return is_token(cookie, cookie_for(token)) || is_token(cookie, "gpu_lease_token=" + token);
  });
}

std::string as_html(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += is_markup ? formatted("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return html;
}

/// It keeps the rest of the address, so that a link to a job still leads there.
std::string sign_in_page(const httplib::Request& request, std::string_view message) {
  std::string kept;
  for (const auto& [name, value] : request.params) {
    if (name != "token")
      kept +=
          formatted(R"(<input type="hidden" name="{}" value="{}">)", as_html(name), as_html(value));
  }
  return formatted(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>gpu-lease</title>
<h1>gpu-lease</h1>
<p role="alert">{}</p>
<form>{}<label>Token <input type="password" name="token" required autofocus></label>
<button>Open</button></form>
</html>
)",
                   message, kept);
}

void ask_for_token(const httplib::Request& request, httplib::Response& response) {
  const bool was_refused = request.has_param("token") || request.has_header("Authorization");
  const std::string message =
      was_refused
          ? "The token was refused: it is not the one that this dashboard was started with. Ask "
            "whoever runs it for the current one."
          : "This dashboard needs a token, and a new one whenever that has been changed. Add "
            "?token=TOKEN to the address, or send it as a bearer token.";
  response.status = 401;
  response.set_header("WWW-Authenticate",
                      was_refused ? R"(Bearer error="invalid_token")" : "Bearer");
  if (request.get_header_value("Accept").find("text/html") == std::string::npos)
    return response.set_content(message + "\n", "text/plain");
  response.set_content(sign_in_page(request, message), "text/html; charset=utf-8");
}

}  // namespace

bool is_loopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (::inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24U == 127);
}

std::pair<std::string, std::string> split_address(const std::string& text) {
  const size_t colon = text.ends_with(']') ? std::string::npos : text.rfind(':');
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {lower(host), colon == std::string::npos ? "" : text.substr(colon + 1)};
}

bool turn_away(const std::string& token, const httplib::Request& request,
               httplib::Response& response) {
  const auto refuse = [&](int status, const char* text) {
    response.status = status;
    response.set_content(text, "text/plain");
    return true;
  };
  if (request.method != "GET" && request.method != "HEAD")
    return refuse(405, "This page is read-only.\n");
  if (token.empty()) {
    // Another site could otherwise point its own name at this address, and read the page.
    return !is_loopback(split_address(request.get_header_value("Host")).first) &&
           refuse(403, "Open this page as localhost, or give the server a token.\n");
  }
  const Strings credentials = split(request.get_header_value("Authorization"), " ");
  if (credentials.size() == 2 && lower(credentials[0]) == "bearer" &&
      is_token(credentials[1], token))
    return false;
  if (!is_token(trim(request.get_param_value("token")), token) && !has_cookie(request, token)) {
    ask_for_token(request, response);
    return true;
  }
  // A strict cookie would not be sent when a link on another site is followed. It lasts for a year
  // from the last visit, so that a screen on the wall is still signed in after its browser
  // restarts.
  if (request.has_param("token") || request.path == "/")
    response.set_header("Set-Cookie",
                        cookie_for(token) + "; HttpOnly; SameSite=Lax; Path=/; Max-Age=31536000");
  return false;
}

}  // namespace gl::web
