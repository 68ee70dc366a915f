// gpu-lease mcp: JSON-RPC on standard input and output, one message on each line.

#include <nlohmann/json.hpp>

#include <atomic>
#include <mutex>
#include <thread>

#include "cli/output.h"
#include "core/version.h"
#include "mcp/tools.h"
#include "os/socket.h"
#include "protocol/messages.h"

namespace gl::mcp {
namespace {

using nlohmann::json;

constexpr int kParseError = -32700;
constexpr int kInvalidRequest = -32600;
constexpr int kNoSuchMethod = -32601;
constexpr int kInvalidParams = -32602;
constexpr int kMostCalls = 32;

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

json greeting(const json& wanted) {
  const json known = {"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"};
  return {{"protocolVersion",
           std::find(known.begin(), known.end(), wanted) != known.end() ? wanted : known.back()},
          {"capabilities", {{"tools", json::object()}}},
          {"serverInfo", {{"name", "gpu-lease"}, {"version", product_version()}}}};
}

/// On a thread of its own, as a wait must hold up nothing else.
void call(const Tools& tools, const json& id, const json& params) {
  const json name = member(params, "name");
  const json arguments = member(params, "arguments");
  if (!name.is_string() || !(arguments.is_object() || arguments.is_null()))
    return refuse(id, kInvalidParams, "a call needs a name, and an object of arguments");
  if (calls_under_way >= kMostCalls)
    return refuse(id, kInvalidRequest,
                  formatted("{} calls are under way; wait for one", kMostCalls));
  ++calls_under_way;
  std::thread([&tools, id, name, arguments] {
    const auto result = tools.call(name, arguments.is_null() ? json::object() : arguments);
    if (!result && result.error().code == Code::kBadRequest) {
      refuse(id, kInvalidParams, result.error().message);
    } else {
      const json text{{"type", "text"}, {"text", result ? *result : result.error().message}};
      send(id, "result", {{"content", json::array({text})}, {"isError", !result}});
    }
    --calls_under_way;
  }).detach();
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
  if (method == "initialize")
    return send(id, "result", greeting(member(member(message, "params"), "protocolVersion")));
  if (method == "ping") return send(id, "result", json::object());
  if (method == "tools/list") return send(id, "result", {{"tools", tools.list()}});
  if (method == "tools/call") return call(tools, id, member(message, "params"));
  refuse(id, kNoSuchMethod, "there is no such method");
}

int run(const Strings& arguments) {
  Tools tools;
  const cli::Syntax syntax{
      .command = "mcp",
      .synopsis = "[OPTIONS]",
      .about =
          "Serve the Model Context Protocol on standard input and output, with the tools "
          "status,\nwhy, logs, wait and kill.",
      .examples = "mcp\nmcp --allow-submit",
      .options = tools.endpoint.after(
          {{"--allow-submit", "", "Add submit, which runs commands outside the agent's sandbox",
            &tools.allow_submit}})};
  if (const auto status = cli::parse_arguments(syntax, arguments)) return *status;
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
