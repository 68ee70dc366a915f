#include "launch/job_environment.h"

#include <unistd.h>

#include <algorithm>

#include "os/files.h"
#include "os/process.h"
#include "os/socket.h"
#include "os/spawn.h"

namespace gl::launch {
namespace {

/// A variable that names a file of a login, and the text before that file's path.
struct LoginFile {
  const char* variable;
  std::string_view prefix;
};

constexpr auto kLoginFiles = std::to_array<LoginFile>({{"XDG_RUNTIME_DIR"},
                                                       {"DBUS_SESSION_BUS_ADDRESS", "unix:path="},
                                                       {"SSH_AUTH_SOCK"},
                                                       {"SSH_TTY"},
                                                       {"GPG_TTY"},
                                                       {"KRB5CCNAME", "FILE:"},
                                                       {"XAUTHORITY"},
                                                       {"TMUX"},
                                                       {"VSCODE_IPC_HOOK_CLI"},
                                                       {"VSCODE_GIT_IPC_HANDLE"}});

bool is_gone(const LoginFile& file) {
  std::string path = os::environment_value(file.variable).value_or("");
  if (path.starts_with(file.prefix)) path.erase(0, file.prefix.size());
  // D-Bus and tmux put more after the path, behind a comma.
  return path.starts_with('/') && !os::exists(path) && !os::exists(path.substr(0, path.find(',')));
}

/// SSH forwards a display as "localhost:10.0", and listens for it until the login ends.
bool is_display_gone() {
  constexpr std::string_view kForwarded = "localhost:";
  constexpr int kFirstDisplayPort = 6000;
  const std::string display = os::environment_value("DISPLAY").value_or("");
  if (!display.starts_with(kForwarded)) return false;
  const auto number =
      to_integer<uint8_t>(display.substr(kForwarded.size(), display.find('.') - kForwarded.size()));
  return number && os::is_tcp_port_free(kFirstDisplayPort + *number);
}

}  // namespace

std::optional<std::string> value_in(const Strings& own, const std::string& name) {
  const auto last = std::find_if(own.rbegin(), own.rend(), [&](const std::string& one) {
    return one.starts_with(name + "=");
  });
  return last == own.rend() ? std::nullopt : std::optional(last->substr(name.size() + 1));
}

const std::string& bash_env_file() {
  static const std::string file = os::find_companion("job-bash-env").value_or("");
  return file;
}

Strings bash_variables(const Strings& own) {
  const std::string& file = bash_env_file();
  // Bash expands the name.
  if (file.find_first_of("$`\\") != std::string::npos || ::access(file.c_str(), R_OK) != 0)
    return {};
  const auto given = value_in(own, "BASH_ENV");
  if (given == "") return {};
  const std::string users = given.value_or(os::environment_value("BASH_ENV").value_or(""));
  Strings variables{"BASH_ENV=" + file};
  if (!users.empty() && !users.ends_with(file.substr(file.rfind('/'))))
    variables.push_back("GPU_LEASE_BASH_ENV=" + users);
  return variables;
}

Strings stale_login_variables() {
  Strings names;
  for (const LoginFile& file : kLoginFiles) {
    if (is_gone(file)) names.emplace_back(file.variable);
  }
  if (is_display_gone()) names.emplace_back("DISPLAY");
  for (const char* name : {"TMPDIR", "TMP", "TEMP", "TEMPDIR"}) {
    const std::string folder = os::environment_value(name).value_or("");
    // A folder in /run/user would be hidden by the next login, and removed with it.
    if (folder.starts_with('/') && !os::exists(folder) &&
        (folder.starts_with("/run/user/") || !os::make_folders(folder, 0700)))
      names.emplace_back(name);
  }
  return names;
}

}  // namespace gl::launch
