// The daemon's program. `gpu-lease daemon` checks the user's options and executes this.

#include "daemon/service.h"
#include "os/files.h"
#include "os/service_manager.h"
#include "os/spawn.h"

namespace {

int exit_status(const gl::Result<>& outcome) {
  if (outcome) return 0;
  gl::os::write_all(STDERR_FILENO, "gpu-lease: " + outcome.error().message + "\n");
  return gl::kExitOwnFailure;
}

/// systemd keeps a unit's cgroup only while a process is in it.
[[noreturn]] void keep_cgroup() {
  exit_status(gl::os::step_into_leaf_cgroup());
  gl::os::notify_ready();
  for (;;) ::pause();
}

}  // namespace

int main(int argc, char** argv) {
  gl::os::reserve_standard_descriptors();
  gl::daemon::ServiceOptions options;
  bool understood = true;
  bool unlock = false;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const std::string value = argument.substr(equals + 1);
    if (name == "--socket") {
      options.socket = value;
    } else if (name == "--state-dir") {
      options.state_dir = value;
    } else if (name == "--config") {
      options.config = value;
    } else if (name == "--simulate") {
      options.simulate = value;
    } else if (name == "--keep-cgroup") {
      keep_cgroup();
    } else if (name == "--unlock") {
      unlock = true;
    } else if (name == "--personal") {
      options.personal = true;
    } else {
      understood = false;
    }
  }
  if (!understood || !options.socket.starts_with('/') || !options.state_dir.starts_with('/')) {
    gl::os::write_all(STDERR_FILENO, "gpu-leased: start me with 'gpu-lease daemon'\n");
    return gl::exit_status_for(gl::Code::kUsage);
  }
  if (unlock) {
    const auto count = gl::daemon::unlock_devices(options);
    if (!count) return exit_status(gl::pass_on(count));
    gl::os::write_all(STDOUT_FILENO,
                      gl::formatted("Restored {}, which is all that {} records as locked\n",
                                    gl::counted(*count, "device file"), options.state_dir));
    return 0;
  }
  gl::daemon::run_service(options);
}
