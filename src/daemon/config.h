#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/text.h"
#include "core/units.h"
#include "protocol/helpers.h"

namespace gl::daemon {

struct TimeLimits {
  std::optional<Duration> usual;
  std::optional<Duration> most;
};

/// docs/configuration.md describes each setting.
struct Config {
  TimeLimits run_time;
  TimeLimits submit_time{std::chrono::hours(24), std::chrono::hours(24)};
  bool allow_confined = false;

  Bytes log_cap = 256 * kMiB;
  std::optional<Duration> keep_logs = std::chrono::hours(30 * 24);
  std::optional<Duration> keep_history = std::chrono::hours(365 * 24);
  std::string logs_link;

  protocol::MailServer mail;
  std::map<std::string, std::string> addresses;
  std::string slack_url;
  std::string webhook_url;
  Strings occasions{"ended", "failed", "near_limit"};
  Duration near_limit = std::chrono::minutes(15);
  Duration first_retry = std::chrono::seconds(10);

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
  int jobs_per_user = 100'000;
  Duration personal_idle_exit = std::chrono::minutes(30);

  [[nodiscard]] const TimeLimits& time_limits(const Job& job) const {
    return job.attended() ? run_time : submit_time;
  }
};

/// An error names `file` and the line.
Result<Config> parse_config(std::string_view text, const std::string& file);
Result<Config> load_config(const std::string& file);

}  // namespace gl::daemon
