#include "daemon/requests/requests.h"

namespace gl::daemon {

void handle_line(const Call& call, const std::string& line) {
  const auto message = protocol::decode_request(line);
  if (!message) return call.client.refuse(message.error());
  std::visit([&call](const auto& request) { handle(call, request); }, *message);
}

}  // namespace gl::daemon
