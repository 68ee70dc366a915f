#include "os/capture.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "os/clock.h"
#include "os/socket.h"
#include "os/spawn.h"

namespace gl::os {

Result<Captured> capture(const Strings& command, const Strings& environment, std::string_view input,
                         Duration patience) {
  auto talk = socket_pair();
  auto errors = socket_pair();
  if (!talk || !errors) return pass_on(talk ? errors : talk);
  const auto pid =
      spawn(command, environment, {talk->theirs.get(), talk->theirs.get(), errors->theirs.get()});
  if (!pid) return pass_on(pid);
  talk->theirs.reset();
  errors->theirs.reset();
  send_all(talk->ours.get(), input);
  ::shutdown(talk->ours.get(), SHUT_WR);

  Captured captured;
  const Duration deadline = monotonic_time() + patience;
  while (talk->ours || errors->ours) {
    std::array<pollfd, 2> ready{{{talk->ours.get(), POLLIN, 0}, {errors->ours.get(), POLLIN, 0}}};
    const Duration left = deadline - monotonic_time();
    if (left <= Duration::zero() ||
        ::poll(ready.data(), ready.size(), static_cast<int>(left.count())) == 0) {
      ::kill(*pid, SIGKILL);  // Not waited for: one that is stuck in a driver survives even this.
      return fail(Code::kDriver, "{} has not answered for {}; try again", command.front(),
                  format_duration(patience));
    }
    if (ready[0].revents != 0 && receive_some(talk->ours, captured.output) <= 0) talk->ours.reset();
    if (ready[1].revents != 0 && receive_some(errors->ours, captured.errors) <= 0)
      errors->ours.reset();
  }
  int status = 0;
  ::waitpid(*pid, &status, 0);
  captured.status = WIFEXITED(status) ? WEXITSTATUS(status) : kExitSignalBase + WTERMSIG(status);
  return captured;
}

std::optional<std::string> find_program(std::string_view name, std::string_view path) {
  for (const std::string& folder : split(path, ":")) {
    std::string file = formatted("{}/{}", folder, name);
    if (::access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

}  // namespace gl::os
