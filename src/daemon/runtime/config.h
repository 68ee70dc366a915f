#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "base/units.h"
#include "protocol/helpers.h"
#include "sched/policy.h"
#include "sched/pool.h"

namespace gl::daemon {

constexpr const char* kMachineLogsLink = "/tmp/gpu_queue/logs";

struct TimeLimits {
  std::optional<Duration> usual;
  std::optional<Duration> most;
};

/// What one user may take. What is not set here comes from the next more general limits, and kNever
/// or kNoLimit lifts those.
struct Limits {
  std::optional<int> gpus;
  std::optional<int> queued;
  std::optional<Duration> time;
};
constexpr int kNoLimit = std::numeric_limits<int>::max();

enum class Enforcement { kFence, kLock };
constexpr auto names_of(Enforcement /*unused*/) {
  return std::to_array<std::string_view>({"fence", "lock"});
}

/// Each action includes the actions before it.
enum class OutsideAction { kShow, kNotify, kStop };
constexpr auto names_of(OutsideAction /*unused*/) {
  return std::to_array<std::string_view>({"show", "notify", "stop"});
}

/// docs/admins/configuration.md describes each setting.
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
  Strings notice_kinds{"ended", "failed", "near_limit", "warning", "alert"};
  Duration near_limit = std::chrono::minutes(15);
  Duration first_retry = std::chrono::seconds(10);

  Duration grace = std::chrono::seconds(10);
  Duration max_grace = std::chrono::minutes(10);
  std::optional<Duration> leftover_time = std::chrono::minutes(5);
  Duration keep_place = std::chrono::minutes(15);
  Strings helpers{"ssh-agent", "gpg-agent", "sccache", "catatonit", "podman pause"};
  // torchrun names itself pt_elastic.
  Strings launchers{"torchrun", "pt_elastic", "accelerate", "deepspeed", "timeout", "docker"};

  Strings display_servers{"Xorg",
                          "X",
                          "Xwayland",
                          "gnome-shell",
                          "kwin_x11",
                          "kwin_wayland",
                          "gnome-remote-desktop-daemon"};
  Bytes unlisted_memory = 2 * kGiB;
  Bytes desktop_memory = kGiB;
  Strings excluded_gpus;
  bool wait_for_fabric = true;
  Duration driver_timeout = std::chrono::seconds(8);
  Duration probe_restart = std::chrono::seconds(60);

  std::optional<int> cpus_per_gpu;
  std::optional<Bytes> ram_per_gpu;
  std::optional<int> keep_cpus;
  std::optional<Bytes> keep_ram;

  bool use_cgroups = true;
  std::string cgroup_parent;

  int connections_per_user = 2048;
  Limits limits{.queued = 100'000};
  std::map<std::string, Limits> user_limits;
  std::map<std::string, Limits> group_limits;
  std::string admin_group;
  std::string admin_email;
  Enforcement enforcement = Enforcement::kFence;
  OutsideAction outside_action = OutsideAction::kShow;
  Duration outside_grace = std::chrono::minutes(10);
  Strings allowed_programs{"nvidia-cuda-mps-server", "nv-hostengine"};
  Strings allowed_users;
  std::optional<Duration> idle_limit;
  Duration idle_grace = std::chrono::minutes(10);
  std::vector<int> broken_xids{46,  48,  62,  64,  74,  79,  95,  109, 110, 119, 120, 136, 140,
                               143, 144, 145, 146, 147, 148, 149, 150, 154, 155, 156, 158};
  std::vector<int> ignored_xids{45, 63, 92};
  // Only the client reads these. They are here so that the daemon accepts their keys.
  std::string backend;
  std::string partition;
  std::string account;
  Policy policy;
  Strings short_gpus;
  Duration short_time = std::chrono::hours(1);
  std::optional<int> most_bookings = 10;
  std::optional<Duration> booking_horizon = std::chrono::hours(14 * 24);
  std::optional<Duration> release_unused = std::chrono::minutes(30);
  Duration share_grace = std::chrono::seconds(30);
  Duration personal_idle_exit = std::chrono::minutes(30);

  std::string file;  ///< Empty if there is none.

  // The users and groups that are named above, once they have been looked up.
  std::map<std::string, uint32_t> user_ids;
  std::map<std::string, uint32_t> group_ids;

  /// What is left of the machine for jobs. That is never less than a processor and a tenth of the
  /// memory.
  [[nodiscard]] HostAmount bookable(const HostAmount& machine) const;
  /// The processors for jobs. They are the machine's last, as the first take most interrupts.
  [[nodiscard]] Cores bookable_cores(const HostResources& machine) const;

  /// A user's own limits, then the most generous of their groups', then everyone's.
  [[nodiscard]] Limits limits_for(UserId uid, const std::vector<uint32_t>& groups) const;
};

}  // namespace gl::daemon
