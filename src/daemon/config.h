#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/text.h"
#include "core/units.h"

namespace gl::daemon {

/// docs/configuration.md describes each setting.
struct Config {
  std::optional<Duration> run_default_time;
  std::optional<Duration> run_max_time;

  Duration grace = std::chrono::seconds(10);
  Strings helpers{"ssh-agent", "gpg-agent", "sccache"};

  Strings display_servers{"Xorg",
                          "X",
                          "Xwayland",
                          "gnome-shell",
                          "kwin_x11",
                          "kwin_wayland",
                          "gnome-remote-desktop-daemon"};
  Bytes unlisted_memory = 2 * kGiB;
  Duration driver_timeout = std::chrono::seconds(2);
  Duration probe_restart = std::chrono::seconds(60);

  bool use_cgroups = true;
  std::string cgroup_parent;

  int connections_per_user = 2048;
  Duration personal_idle_exit = std::chrono::minutes(30);
};

/// An error names `file` and the line.
Result<Config> parse_config(std::string_view text, const std::string& file);
Result<Config> load_config(const std::string& file);

}  // namespace gl::daemon
