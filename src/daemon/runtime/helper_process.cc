#include "daemon/runtime/helper_process.h"

#include <sys/wait.h>

#include "os/process.h"
#include "os/spawn.h"

namespace gl::daemon {

Result<Helper> start_helper(Loop& loop, std::string_view name, const Strings& environment,
                            os::Framing framing) {
  const auto program = os::find_companion(name);
  if (!program) return pass_on(program);
  auto pair = os::socket_pair(framing);
  if (!pair) return pass_on(pair);
  const auto pid = os::spawn({*program}, environment, {pair->theirs.get(), -1, -1});
  if (!pid) return pass_on(pid);
  if (os::Fd pidfd = os::open_pidfd(*pid)) {
    // The callback keeps the watch alive until then.
    const auto exit = std::make_shared<FdWatch>(loop, std::move(pidfd));
    exit->once(FdWatch::kReadable, [exit, pid = *pid] { ::waitpid(pid, nullptr, WNOHANG); });
  }
  const auto process = os::inspect_process(*pid);
  return Helper{std::move(pair->ours), process ? process->id : ProcessId()};
}

}  // namespace gl::daemon
