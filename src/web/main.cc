// gpu-lease web

#include <httplib.h>

#include "client/event_feed.h"
#include "os/files.h"
#include "os/process.h"
#include "term/output.h"
#include "web/access.h"
#include "web/routes.h"

namespace gl::web {
namespace {

using httplib::Request;
using httplib::Response;

struct Listening {
  std::string host = "127.0.0.1";
  int port = 8765;
  std::string token;
};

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
  // This fails if there is no daemon, or another back end.
  if (const auto opened = cli::EventFeed(*endpoint).open(); !opened)
    return cli::report(opened.error());

  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(kServerThreads); };
  // A connection that is kept open keeps a thread, and enough pages would leave none for /metrics.
  server.set_keep_alive_max_count(1);
  int listener = -1;
  // The library's default would let a second server share the port unnoticed.
  server.set_socket_options([&listener](int socket) {
    listener = socket;
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_default_headers(
      {{"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"},
       {"Referrer-Policy", "no-referrer"},
       {"Cache-Control", "no-store"}});
  server.set_pre_routing_handler([&](const Request& request, Response& response) {
    return turn_away(listening->token, request, response)
               ? httplib::Server::HandlerResponse::Handled
               : httplib::Server::HandlerResponse::Unhandled;
  });
  const std::string& host = listening->host;
  const char* address = host.c_str();  // cpp-httplib 0.10 takes no std::string.
  const int bound = listening->port == 0 ? server.bind_to_any_port(address)
                    : server.bind_to_port(address, listening->port) ? listening->port
                                                                    : -1;
  if (bound < 0)
    return cli::report(
        {Code::kInternal, formatted("cannot listen at {}:{}; choose another with --listen",
                                    printable(host), listening->port)});
  add_routes(server, *endpoint);
  ::listen(listener, SOMAXCONN);  // The library lets five wait, and one page opens more at once.
  cli::print(formatted("Serving http://{}:{}/\n",
                       host.find(':') == std::string::npos ? host : "[" + host + "]", bound));
  ::_exit(server.listen_after_bind() ? 0 : kExitOwnFailure);
}

}  // namespace
}  // namespace gl::web

int main(int argc, char** argv) { return gl::web::run(gl::Strings(argv + 1, argv + argc)); }
