#include "client/personal_daemon.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cstdio>
#include <thread>

#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "protocol/config_files.h"
#include "term/output.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;

constexpr off_t kLargestLog = off_t{1} << 20U;

os::Fd open_log(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0 && status.st_size > kLargestLog) {
    (void)std::rename(path.c_str(), (path + ".old").c_str());
  }
  return os::open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
}

Strings daemon_arguments(const std::string& program, const Endpoint& endpoint) {
  Strings arguments{program, "--personal", "--socket=" + endpoint.socket,
                    "--state-dir=" + os::folder_of(endpoint.socket)};
  if (endpoint.simulate) arguments.push_back("--simulate=" + *endpoint.simulate);
  const std::string config = protocol::personal_config();
  if (os::exists(config)) arguments.push_back("--config=" + config);
  return arguments;
}

/// The daemon says on its standard output that it is ready, or why it is not: a code, a space and
/// a message.
Result<> spawn_and_await(const Endpoint& endpoint) {
  const auto program = os::find_companion("gpu-leased");
  if (!program) return pass_on(program);
  const std::string log_path = os::folder_of(endpoint.socket) + "/daemon.log";
  const os::Fd log = open_log(log_path);
  auto pair = os::socket_pair();
  if (!pair) return pass_on(pair);

  // Started by a child that exits at once, so that it is nobody's child and in nobody's job.
  const int starter = ::fork();
  if (starter < 0) return os::cannot("start", *program);
  if (starter == 0) {
    const auto started = os::spawn(daemon_arguments(*program, endpoint), os::own_environment(),
                                   {-1, pair->theirs.get(), log.get()});
    if (!started) os::send_all(pair->theirs.get(), "internal " + started.error().message);
    ::_exit(0);
  }
  ::waitpid(starter, nullptr, 0);
  pair->theirs.reset();

  if (endpoint.deadline &&
      !os::wait_readable(pair->ours, *endpoint.deadline - os::monotonic_time()))
    return fail(Code::kWaitTimeout,
                "the personal daemon is still waiting for the driver; try again");
  const std::string answer = os::read_all(pair->ours.get()).value_or("");
  if (answer == "ready") return {};
  const size_t space = answer.find(' ');
  if (space == std::string::npos) {
    return fail(Code::kNoDaemon, "the personal daemon stopped as it started; see {}", log_path);
  }
  return fail(from_name<Code>(answer.substr(0, space)).value_or(Code::kNoDaemon), "{}",
              answer.substr(space + 1));
}

}  // namespace

Result<os::Fd> start_personal_daemon(const Endpoint& endpoint) {
  const std::string folder = os::folder_of(endpoint.socket);
  if (auto made = os::make_own_folder(folder, 0700); !made) {
    return fail(
        Code::kNoDaemon,
        "no daemon is installed, and a personal one cannot start ({}); point XDG_STATE_HOME "
        "at a folder that you can write",
        made.error().message);
  }
  // Commands that start together take turns here, and all but the first find it running.
  const os::Fd turn = os::open_file(folder + "/start.lock", O_RDWR | O_CREAT, 0600);
  if (!turn || ::flock(turn.get(), LOCK_EX) != 0) return os::cannot("lock", folder + "/start.lock");
  if (os::Fd socket = os::connect_to(endpoint.socket)) return socket;

  auto started = spawn_and_await(endpoint);
  // An earlier daemon that is just exiting may still hold the lock on the state folder.
  for (int retry = 0; retry < 20 && !started && started.error().code == Code::kBusy; ++retry) {
    std::this_thread::sleep_for(100ms);
    started = spawn_and_await(endpoint);
  }
  if (!started) return pass_on(started);
  os::Fd socket = os::connect_to(endpoint.socket);
  if (!socket) return os::cannot("connect to", endpoint.socket);
  say(formatted("no daemon is installed, so a personal one was started{}; it exits when long idle",
                endpoint.simulate ? " with simulated GPUs" : ""));
  return socket;
}

}  // namespace gl::cli
