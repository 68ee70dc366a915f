#pragma once

#include "daemon/net/connection.h"
#include "daemon/runtime/config.h"
#include "protocol/codec.h"

namespace gl::daemon {

constexpr const char* kInForceButUnstored = "it is in force, but a restart could undo it: ";

/// Who has made a request, according to the kernel. A copy may be kept to answer later, once the
/// client has been deferred.
struct Call {
  std::shared_ptr<Connection> client;
  int writer;  ///< The pid that wrote the request.
  const Config& config;

  [[nodiscard]] UserId uid() const { return client->peer().uid; }
  [[nodiscard]] int pid() const { return client->peer().pid; }

  template <typename Reply>
  void reply(const Reply& answer) const {
    client->reply(protocol::encode_reply(answer));
  }
  void refuse_if_failed(const Result<>& result) const {
    if (!result) client->refuse(result.error());
  }

  /// The sign that the caller is in a container, whose user and group ids prove nothing on the
  /// host. Empty if the caller is in none, if the daemon is not root, or if `submit.allow_confined`
  /// is set.
  [[nodiscard]] std::string container() const;
  /// Root, the user that the daemon runs as, or a member of the configured group; on the host.
  [[nodiscard]] bool is_admin() const;
  /// Fails for anyone else, saying that only an admin may `act`.
  Result<> require_admin(std::string_view act) const;
};

Failure no_such_user(const std::string& name);

/// Fails if the text has more than `most` bytes. The message calls the text `what`.
Result<> check_length(std::string_view what, const std::string& text, size_t most);

}  // namespace gl::daemon
