// gpu-lease mcp: JSON-RPC on standard input and output, one message on each line.

#include <nlohmann/json.hpp>

#include <atomic>
#include <mutex>
#include <thread>

#include "base/version.h"
#include "mcp/tools.h"
#include "os/socket.h"
#include "protocol/messages.h"
#include "term/output.h"

namespace gl::mcp {
namespace {

using nlohmann::json;

constexpr int kParseError = -32700;
constexpr int kInvalidRequest = -32600;
constexpr int kNoSuchMethod = -32601;
constexpr int kInvalidParams = -32602;
constexpr int kUnsupportedVersion = -32022;
constexpr int kMostCalls = 32;

// From this revision on there is no handshake: each request names its revision in `_meta`.
constexpr const char* kCurrentRevision = "2026-07-28";
constexpr const char* kRevisionKey = "io.modelcontextprotocol/protocolVersion";
constexpr const char* kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";

std::atomic<int> calls_under_way = 0;

void send(const json& id, const char* key, const json& value) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  cli::print(json{{"jsonrpc", "2.0"}, {"id", id}, {key, value}}.dump(
                 -1, ' ', false, json::error_handler_t::replace) +
             "\n");
}

void refuse(const json& id, int code, const std::string& message) {
  send(id, "error", {{"code", code}, {"message", message}});
}

json member(const json& object, const char* key) {
  return object.is_object() ? object.value(key, json()) : json();
}

json capabilities() { return {{"tools", json::object()}}; }
json server_info() { return {{"name", "gpu-lease"}, {"version", product_version()}}; }

/// The revisions that begin with `initialize`, newest first.
json handshake_revisions() { return {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}; }

json all_revisions() {
  json all = handshake_revisions();
  all.insert(all.begin(), kCurrentRevision);
  return all;
}

bool is_among(const json& list, const json& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

json greeting(const json& wanted) {
  const json known = handshake_revisions();
  return {{"protocolVersion", is_among(known, wanted) ? wanted : known.front()},
          {"capabilities", capabilities()},
          {"serverInfo", server_info()}};
}

struct Request {
  json id;
  json params;
  bool current = false;  ///< Whether it is of the current revision.

  void reply(json result) const {
    if (current) {
      result["resultType"] = "complete";
      result["_meta"] = {{"io.modelcontextprotocol/serverInfo", server_info()}};
    }
    send(id, "result", result);
  }

  /// The tools depend on this process's flags, so no other client may reuse the answer.
  void reply_cacheable(json result) const {
    if (current) result.update({{"ttlMs", 0}, {"cacheScope", "private"}});
    reply(std::move(result));
  }
};

/// On a thread of its own, as a wait must hold up nothing else.
void call(const Tools& tools, const Request& request) {
  const json& id = request.id;
  const json name = member(request.params, "name");
  const json arguments = member(request.params, "arguments");
  if (!name.is_string() || !(arguments.is_object() || arguments.is_null()))
    return refuse(id, kInvalidParams, "a call needs a name, and an object of arguments");
  if (calls_under_way >= kMostCalls)
    return refuse(id, kInvalidRequest,
                  formatted("{} calls are under way; wait for one", kMostCalls));
  ++calls_under_way;
  std::thread([&tools, request, name, arguments] {
    const auto result = tools.call(name, arguments.is_null() ? json::object() : arguments);
    if (!result && result.error().code == Code::kBadRequest) {
      refuse(request.id, kInvalidParams, result.error().message);
    } else {
      const json text{{"type", "text"}, {"text", result ? *result : result.error().message}};
      request.reply({{"content", json::array({text})}, {"isError", !result}});
    }
    --calls_under_way;
  }).detach();
}

void dispatch(const Tools& tools, const json& id, const json& method, const json& params) {
  if (method == "initialize")
    return send(id, "result", greeting(member(params, "protocolVersion")));
  const json meta = member(params, "_meta");
  const json revision = member(meta, kRevisionKey);
  if (revision.is_string() && !is_among(all_revisions(), revision)) {
    return send(id, "error",
                {{"code", kUnsupportedVersion},
                 {"message", "that protocol version is not supported; use one of data.supported"},
                 {"data", {{"supported", all_revisions()}, {"requested", revision}}}});
  }
  const bool discovers = method == "server/discover";
  const Request request{id, params, discovers || revision == kCurrentRevision};
  if ((request.current || !revision.is_null()) && !revision.is_string())
    return refuse(id, kInvalidParams, formatted("name a version in _meta, under {}", kRevisionKey));
  if (request.current && !member(meta, kCapabilitiesKey).is_object())
    return refuse(id, kInvalidParams,
                  formatted("put an object in _meta, under {}", kCapabilitiesKey));
  if (discovers)
    return request.reply_cacheable(
        {{"supportedVersions", all_revisions()}, {"capabilities", capabilities()}});
  if (method == "ping" && !request.current) return request.reply(json::object());
  if (method == "tools/list") return request.reply_cacheable({{"tools", tools.list()}});
  if (method == "tools/call") return call(tools, request);
  refuse(id, kNoSuchMethod, "there is no such method");
}

void answer(const Tools& tools, const std::string& line) {
  constexpr int kDeepest = 32;
  const json message = json::parse(
      line,
      [](int depth, json::parse_event_t /*event*/, json& /*value*/) { return depth < kDeepest; },
      false);
  if (!message.is_object())
    return refuse(nullptr, message.is_discarded() ? kParseError : kInvalidRequest,
                  "send one JSON object on each line");
  const json id = member(message, "id");
  const json method = member(message, "method");
  if (id.is_null() || method.is_null()) return;  // A notification, or a response.
  dispatch(tools, id, method, member(message, "params"));
}

int run(const Strings& arguments) {
  Tools tools;
  const cli::Syntax syntax{
      .command = "mcp",
      .synopsis = "[OPTIONS]",
      .about =
          "Serve the Model Context Protocol on standard input and output, with the tools "
          "status,\nwhy, logs, wait, history and kill.",
      .examples = "mcp\nmcp --allow-submit --agent claude-2",
      .options = tools.endpoint.after(
          {{"--allow-submit", "", "Add submit, which runs commands outside the agent's sandbox",
            &tools.allow_submit},
           {"--agent", "NAME", "Submit as this agent, and let kill stop its jobs alone",
            &tools.agent}})};
  if (const auto status = cli::parse_arguments(syntax, arguments)) return *status;
  if (tools.agent == "")
    return cli::report({Code::kUsage, "--agent is empty; give the agent's name"});
  std::string input;
  std::array<char, 4096> buffer;
  for (ssize_t got = 0; (got = ::read(STDIN_FILENO, buffer.data(), buffer.size())) > 0;) {
    input.append(buffer.data(), got);
    while (const auto line = os::take_line(input)) {
      if (!trim(*line).empty()) answer(tools, *line);
    }
    if (input.size() > protocol::kLongestRequest)
      ::_exit(cli::report(
          {Code::kLimit, formatted("a message is longer than {} bytes; send a shorter one",
                                   protocol::kLongestRequest)}));
  }
  // Quick calls get their answers, and a wait is not waited for.
  for (int tries = 0; calls_under_way > 0 && tries < 200; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  ::_exit(0);
}

}  // namespace
}  // namespace gl::mcp

int main(int argc, char** argv) { return gl::mcp::run(gl::Strings(argv + 1, argv + argc)); }
