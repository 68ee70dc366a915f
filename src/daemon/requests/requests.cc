#include "daemon/requests/requests.h"

namespace gl::daemon {

void handle_line(const Contexts& contexts, const Call& call, const std::string& line) {
  const auto message = protocol::decode_request(line);
  if (!message) return call.client->refuse(message.error());
  call.refuse_if_failed(
      std::visit([&](const auto& request) { return handle(contexts, call, request); }, *message));
}

}  // namespace gl::daemon
