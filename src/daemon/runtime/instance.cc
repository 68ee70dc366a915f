#include "daemon/runtime/instance.h"

#include <sys/stat.h>

#include <thread>

#include "os/clock.h"
#include "os/files.h"
#include "os/socket.h"

namespace gl::daemon {
namespace {

// A killed daemon's locks and listener outlive it in a child that it was starting.
constexpr Duration kPatience = std::chrono::seconds(2);

Result<os::Fd> claim_socket(const std::string& socket) {
  struct stat status {};
  if (::lstat(socket.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode)) {
    return fail(Code::kUsage, "{} exists and is not a socket; choose another path", socket);
  }
  const auto folder = os::make_folders(os::folder_of(socket), 0755);
  auto lock = folder ? os::lock_file(socket + ".lock") : pass_on(folder);
  // A program that takes no such lock may be listening there too.
  if (lock ? static_cast<bool>(os::connect_to(socket)) : lock.error().code == Code::kBusy) {
    return fail(Code::kBusy,
                "a daemon is already running at {}; stop it, or choose another --socket", socket);
  }
  if (lock) return lock;
  return fail(Code::kInternal, "{}; run as root, or choose another --socket", lock.error().message);
}

}  // namespace

Result<Instance> Instance::claim(const std::string& socket, const std::string& state_dir) {
  const Duration deadline = os::monotonic_time() + kPatience;
  while (true) {
    auto instance = try_claim(socket, state_dir);
    if (instance || instance.error().code != Code::kBusy || os::monotonic_time() >= deadline) {
      return instance;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Result<Instance> Instance::try_claim(const std::string& socket, const std::string& state_dir) {
  Instance instance;
  auto socket_lock = claim_socket(socket);
  if (!socket_lock) return pass_on(socket_lock);
  instance.socket_lock_ = std::move(*socket_lock);

  auto made = os::make_folders(state_dir, 0755);
  instance.state_dir_ = os::real_path(state_dir);
  if (made) made = os::make_own_folder(instance.state_dir_ + "/private", 0700);
  auto state_lock = made ? os::lock_file(instance.state_dir_ + "/private/lock") : pass_on(made);
  if (!state_lock && state_lock.error().code == Code::kBusy) {
    return fail(Code::kBusy,
                "a daemon is already running with the state folder {}; stop it, or choose another "
                "--state-dir",
                state_dir);
  }
  if (!state_lock) {
    return fail(Code::kInternal, "{}; choose another --state-dir", state_lock.error().message);
  }
  instance.state_lock_ = std::move(*state_lock);
  return instance;
}

}  // namespace gl::daemon
