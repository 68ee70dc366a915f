// The notifier: sends the one message on its standard input, a socket, and answers there. The
// daemon starts one for each attempt, so that it never waits for a server or links libcurl.

#include <csignal>

#include "notify/send.h"
#include "os/files.h"
#include "os/identity.h"
#include "protocol/codec.h"

int main() {
  using namespace gl;
  constexpr UserId kNobody = 65534;
  (void)::signal(SIGPIPE, SIG_IGN);
  ::alarm(60);
  // What talks to the network has no need of root. A user namespace may have no other user.
  if (::geteuid() == 0) (void)os::become({kNobody, kNobody});
  const auto delivery =
      protocol::decode_record<protocol::Delivery>(os::read_all(STDIN_FILENO).value_or(""));
  if (!delivery) return 1;
  return os::write_all(STDIN_FILENO, protocol::encode_record(notify::send(*delivery))) ? 0 : 1;
}
