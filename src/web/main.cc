// gpu-lease web

#include <arpa/inet.h>
#include <httplib.h>

#include "os/files.h"
#include "os/process.h"
#include "term/output.h"
#include "web/assets.h"
#include "web/metrics.h"
#include "web/state.h"

namespace gl::web {
namespace {

using httplib::Request;
using httplib::Response;

constexpr int kMostStreams = 48;

struct Listening {
  std::string host = "127.0.0.1";
  int port = 8765;
  std::string token;
};

bool is_loopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (::inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24U == 127);
}

/// "host:port", "[::1]:port", "host" or ":port".
std::pair<std::string, std::string> split_address(const std::string& text) {
  const size_t colon = text.ends_with(']') ? std::string::npos : text.rfind(':');
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {lower(host), colon == std::string::npos ? "" : text.substr(colon + 1)};
}

bool is_token(const std::string& given, const std::string& token) {
  // In the same time wherever they differ.
  size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < std::min(given.size(), token.size()); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ token[i]);
  return difference == 0;
}

/// Returns whether it has answered in the page's place.
bool turn_away(const Listening& listening, const Request& request, Response& response) {
  const auto answer = [&](int status, const char* text) {
    response.status = status;
    response.set_content(text, "text/plain");
    return true;
  };
  if (request.method != "GET" && request.method != "HEAD")
    return answer(405, "This page is read-only.\n");
  // Another site could otherwise point its own name at this address, and read the page.
  if (is_loopback(listening.host) && listening.token.empty() &&
      !is_loopback(split_address(request.get_header_value("Host")).first))
    return answer(403, "Open this page as localhost, or give the server a token.\n");
  if (listening.token.empty() ||
      is_token(request.get_header_value("Authorization"), "Bearer " + listening.token))
    return false;
  const std::string cookie = "gpu_lease_token=" + listening.token;
  if (is_token(request.get_param_value("token"), listening.token)) {
    response.set_header("Set-Cookie", cookie + "; HttpOnly; SameSite=Strict; Path=/");
    return false;
  }
  const Strings cookies = split(request.get_header_value("Cookie"), "; ");
  if (std::any_of(cookies.begin(), cookies.end(),
                  [&](const std::string& one) { return is_token(one, cookie); }))
    return false;
  return answer(401, "Add ?token=TOKEN to the address, or send it as a bearer token.\n");
}

void add_routes(httplib::Server& server, State& state) {
  for (const auto& [path, content, type] : {std::tuple{"/", kPage, "text/html; charset=utf-8"},
                                            {"/page.js", kScript, "text/javascript; charset=utf-8"},
                                            {"/page.css", kStyle, "text/css; charset=utf-8"}}) {
    server.Get(path,
               [content = content, type = type](const Request& /*request*/, Response& response) {
                 response.set_content(content.data(), content.size(), type);
               });
  }
  server.Get("/metrics", [&state](const Request& /*request*/, Response& response) {
    response.set_content(metrics_text(state.overview()), "text/plain; version=0.0.4");
  });
  server.Get("/state", [&state](const Request& /*request*/, Response& response) {
    response.set_content(state.json(), "application/json");
  });
  server.Get("/news", [&state](const Request& /*request*/, Response& response) {
    static std::atomic<int> streams = 0;
    if (++streams > kMostStreams) {
      --streams;
      response.status = 503;
      return;
    }
    const auto send = [&state, seen = uint64_t{0}](size_t /*offset*/,
                                                   httplib::DataSink& sink) mutable {
      seen = state.await_news(seen, std::chrono::seconds(15));
      constexpr std::string_view kEvent = "data: news\n\n";
      return sink.write(kEvent.data(), kEvent.size());
    };
    response.set_chunked_content_provider("text/event-stream", send,
                                          [](bool /*success*/) { --streams; });
  });
}

Result<Listening> read_listening(const cli::OptionalText& listen, const cli::OptionalText& port,
                                 const cli::OptionalText& token_file) {
  Listening listening{.token = os::environment_value("GPU_LEASE_WEB_TOKEN").value_or("")};
  const auto [host, own_port] = split_address(
      to_integer<int>(listen.value_or("")) ? ":" + listen.value_or("") : listen.value_or(""));
  if (!host.empty()) listening.host = host;
  const std::string number = port.value_or(own_port);
  const auto parsed = number.empty() ? listening.port : to_integer<uint16_t>(number);
  if (!parsed)
    return fail(Code::kUsage, "{} is not a port; give a number up to 65535", quoted_value(number));
  listening.port = *parsed;
  const auto token = token_file ? os::read_file(*token_file) : listening.token;
  if (!token)
    return fail(Code::kUsage, "{}",
                os::cannot("read --token-file", token_file.value_or("")).value().message);
  listening.token = trim(*token);
  const bool plain =
      listening.token.find_first_not_of(
          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") == std::string::npos;
  if ((token_file || !listening.token.empty()) && (listening.token.size() < 16 || !plain))
    return fail(
        Code::kUsage,
        "a token needs 16 or more letters and digits; make one with 'openssl rand -hex 16'");
  if (listening.token.empty() && !is_loopback(listening.host))
    return fail(Code::kUsage,
                "{} can be reached from other machines, so it needs a token; add --token-file, or "
                "set GPU_LEASE_WEB_TOKEN",
                quoted_value(listening.host));
  return listening;
}

int run(const Strings& arguments) {
  cli::EndpointOptions options;
  cli::OptionalText listen;
  cli::OptionalText port;
  cli::OptionalText token_file;
  const cli::Syntax syntax{
      .command = "web",
      .synopsis = "[OPTIONS]",
      .about =
          "Serve a read-only dashboard, and /metrics for Prometheus. Any address but loopback "
          "needs\na token, from --token-file or GPU_LEASE_WEB_TOKEN.",
      .examples = "web\nweb --listen 0.0.0.0:8765 --token-file token.txt",
      .options = options.after(
          {{"--listen", "HOST[:PORT]", "Default 127.0.0.1:8765", &listen},
           {"--port", "N", "The port alone; 0 for any free one", &port},
           {"--token-file", "FILE", "Answer only those who know the token in it", &token_file}})};
  if (const auto status = cli::parse_arguments(syntax, arguments)) return *status;
  auto listening = read_listening(listen, port, token_file);
  const auto endpoint = listening ? cli::find_endpoint(options) : pass_on(listening);
  if (!endpoint) return cli::report(endpoint.error());
  cli::EventFeed feed(*endpoint);
  if (const auto opened = feed.open(); !opened) return cli::report(opened.error());

  State state(*endpoint);
  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(2 * kMostStreams); };
  // The library's default would let a second server share the port unnoticed.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_default_headers(
      {{"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"},
       {"Referrer-Policy", "no-referrer"},
       {"Cache-Control", "no-store"}});
  server.set_pre_routing_handler([&](const Request& request, Response& response) {
    return turn_away(*listening, request, response) ? httplib::Server::HandlerResponse::Handled
                                                    : httplib::Server::HandlerResponse::Unhandled;
  });
  add_routes(server, state);
  const std::string& host = listening->host;
  const char* address = host.c_str();  // cpp-httplib 0.10 takes no std::string.
  const int bound = listening->port == 0 ? server.bind_to_any_port(address)
                    : server.bind_to_port(address, listening->port) ? listening->port
                                                                    : -1;
  if (bound < 0)
    return cli::report(
        {Code::kInternal, formatted("cannot listen at {}:{}; choose another with --listen",
                                    printable(host), listening->port)});
  cli::print(formatted("Serving http://{}:{}/\n",
                       host.find(':') == std::string::npos ? host : "[" + host + "]", bound));
  std::thread([&] { state.follow(feed); }).detach();
  ::_exit(server.listen_after_bind() ? 0 : kExitOwnFailure);
}

}  // namespace
}  // namespace gl::web

int main(int argc, char** argv) { return gl::web::run(gl::Strings(argv + 1, argv + argc)); }
