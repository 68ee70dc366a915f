// What protection is in force, as the daemon sees it.

#include <sys/stat.h>

#include "daemon/requests/requests.h"
#include "daemon/scheduling/gpu_judge.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

using protocol::Level;

constexpr const char* kHowToGetCgroups =
    "run the daemon as root on a host with cgroup v2, as the package does";

class Doctor {
 public:
  Doctor(const Examining& with, const Call& call)
      : with_(with), config_(call.config), gpus_(with.monitor.gpus()), caller_(call.pid()) {}

  protocol::Findings examine(const protocol::Freshness& freshness) {
    if (const auto able = check_kernel(); !able) {
      const std::string& message = able.error().message;
      const size_t cut = message.rfind("; ");
      add("kernel", Level::kFailure, message.substr(0, cut), message.substr(cut + 2));
    }
    check_driver(freshness);
    check_cgroups();
    check_host();
    check_fence();
    check_lock();
    check_policy();
    check_sharing();
    check_notifications();
    if (const auto last_error = with_.scheduler.pause_reason())
      add("storage", Level::kFailure, "starts are paused: " + *last_error,
          "see the daemon's log, and make room if the state folder's disk is full");
    return report_;
  }

 private:
  void add(const char* check, Level level, std::string text,
           std::optional<std::string> fix = std::nullopt) {
    report_.findings.push_back({check, level, std::move(text), std::move(fix)});
  }

  void check_driver(const protocol::Freshness& freshness) {
    const Monitor& monitor = with_.monitor;
    if (const auto& last_error = monitor.last_error()) {
      return add(
          "driver", Level::kFailure, last_error->message,
          last_error->message == kNotAnswering
              ? "wait a minute, as a job that pins much memory can stall it; if it stays so, "
                "see the kernel's log, and reload the driver or reboot"
              : "load or reload the driver, or reboot; the daemon then goes on by itself");
    }
    const Duration slowest = monitor.slowest_answer();
    add("driver", Level::kOk,
        counted(gpus_.size(), monitor.simulated() ? "simulated GPU" : "GPU") +
            (monitor.is_resting() ? ", all drained, so the driver is left alone"
             : slowest > Duration(1)
                 ? "; reading one has lately taken up to " + format_duration(slowest)
                 : ""));
    if (freshness.slow || slowest > std::chrono::milliseconds(250))
      add("driver", Level::kNote, "it is slow, which delays the start of each job",
          "if it stays so, turn persistence mode on: nvidia-smi -pm 1");
    for (const PoolGpu& gpu : with_.inventory.pool_of(0).gpus) check_gpu(gpu);
    check_named("driver", "gpus.exclude", config_.excluded_gpus);
  }

  void check_gpu(const PoolGpu& slot) {
    const Gpu& gpu = *slot.reading;
    const int index = gpu.names.index;
    if (gpu.undersized && !gpu.excluded)
      add("driver", Level::kNote,
          formatted("GPU {} is much smaller than the others, so a job gets it only by asking",
                    index),
          formatted("to keep all jobs off it, set [gpus] exclude = [\"{}\"]", gpu.names.uuid));
    if (slot.usable || slot.state == GpuState::kOutside || gpu.excluded || gpu.squeezed) return;
    const std::string text =
        formatted("GPU {} is out of service: {}", index, with_.inventory.reason_for(slot, false));
    const Outage* outage = with_.outages.find(gpu);
    if (outage != nullptr && !gpu.lost && outage->state == GpuState::kDrained) {
      add("driver", Level::kNote, text, formatted("when it is ready: gpuq admin resume {}", index));
    } else if (outage == nullptr && !gpu.remedy.empty()) {
      add("driver", Level::kFailure, text, gpu.remedy);
    } else {
      add("driver", Level::kFailure, text,
          "reboot, or drain the machine and reset it" +
              (outage != nullptr ? formatted("; then: gpuq admin resume {}", index) : ""));
    }
  }

  void check_cgroups() {
    const JobCgroups& cgroups = with_.cgroups;
    if (!cgroups.available()) {
      return add(
          "cgroups", Level::kWarning,
          formatted("none, as {}; a job's processes are followed by a mark", cgroups.limitation()),
          kHowToGetCgroups);
    }
    add("cgroups", Level::kOk, "jobs are in " + cgroups.folder());
    if (os::exists("/run/systemd/system") &&
        cgroups.folder().find(".service/") == std::string::npos) {
      add("cgroups", Level::kWarning,
          "systemd has not delegated that cgroup, and may take its limits away",
          "start the daemon with 'systemctl start gpu-lease'");
    }
  }

  void check_host() {
    const Controllers& controllers = with_.cgroups.controllers();
    const HostAmount machine = with_.host.amount();
    const HostAmount bookable = config_.bookable(machine);
    add("host", Level::kOk, "jobs can book " + describe(bookable));
    const HostAmount kept = machine - bookable;
    if (!kept.covers({config_.keep_cpus.value_or(0), config_.keep_ram.value_or(0)}))
      add("host", Level::kWarning, "[host] keeps nearly all of the machine for the system",
          "lower keep_cpus or keep_ram");
    const int gpus = with_.monitor.count_in_pool();
    if (gpus > 0 &&
        (config_.cpus_per_gpu > bookable.cpus / gpus || config_.ram_per_gpu > bookable.ram / gpus))
      add("host", Level::kWarning,
          "with the defaults for each GPU, not all GPUs can be in use at once",
          "lower [host] cpus_per_gpu or ram_per_gpu");

    const char* fix = with_.cgroups.available()
                          ? "boot with systemd.unified_cgroup_hierarchy=1, and in a container "
                            "delegate the controllers"
                          : kHowToGetCgroups;
    Strings missing;
    if (!controllers.has_cpu())
      missing.emplace_back(
          "no cpu controller, so busy jobs share the processors by their threads, and not by their "
          "GPUs");
    if (!controllers.has_cpuset())
      missing.emplace_back(
          "no cpuset controller, so --cpus sets an affinity, which a job could widen");
    if (!controllers.has_memory())
      missing.emplace_back(
          "no memory controller, so jobs have no memory floor, and one is killed only just after "
          "it has passed its --ram");
    if (missing.empty()) {
      add("host", Level::kOk, "the kernel enforces --cpus and --ram, and shares the rest by GPUs");
    } else {
      add("host", Level::kNote, join(missing, "; "), fix);
    }
  }

  void check_fence() {
    const JobCgroups& cgroups = with_.cgroups;
    if (cgroups.can_fence(gpus_)) {
      add("fence", Level::kOk, "on: a job can open its own GPUs alone");
      if (!cgroups.locate(caller_).movable)
        add("fence", Level::kNote,
            "a run from this shell has none of ours, as it is in a container or another "
            "scheduler's job",
            "run from the host, or use submit");
    } else if (!cgroups.limitation().empty()) {
      add("fence", Level::kWarning,
          formatted("off, as {}; a job that ignores CUDA_VISIBLE_DEVICES can use any GPU",
                    cgroups.limitation()),
          "run the daemon as root, with cgroup v2 and CONFIG_CGROUP_BPF");
    } else {
      add("fence", Level::kWarning, "off, as no device files of GPUs are known",
          with_.monitor.simulated() && !gpus_.empty() ? "give each simulated GPU a \"node\""
          : !gpus_.empty() && gpus_.front().names.minor == kUnknownNumber
              ? "none is possible under WSL, where all GPUs share one device file"
              : "fix the driver first");
    }
  }

  void check_lock() {
    const DeviceLock& lock = with_.lock;
    if (!gpus_.empty() && gpus_.front().amd) {
      return add("lock", config_.enforcement == Enforcement::kLock ? Level::kWarning : Level::kNote,
                 "off, as ROCm fails on every card if one is locked; a process with no lease can "
                 "use any GPU",
                 "set [outside] action = \"stop\" in its place");
    }
    if (config_.enforcement != Enforcement::kLock)
      return add("lock", Level::kNote, "off: a process with no lease can use any GPU",
                 "set [enforce] mode = \"lock\"");
    if (!lock.is_on())
      return add("lock", Level::kFailure, "asked for, but not in force",
                 "run the daemon as root, on GPUs that have device files");
    if (const auto& last_error = lock.last_error())
      return add("lock", Level::kFailure, last_error->message,
                 "keep the device files on a file system with ACLs");
    add("lock", Level::kOk, "on: a GPU can be opened by root and its holders alone");
    const bool resets =
        os::read_file("/proc/driver/nvidia/params").value_or("").find("ModifyDeviceFiles: 1") !=
        std::string::npos;
    if (!resets && lock.times_undone() == 0) return;
    add("lock", Level::kWarning,
        resets ? "any user can have nvidia-modprobe open the files up for a moment"
               : formatted("something has opened the files up, {}",
                           counted(lock.times_undone(), "time")),
        "load the driver with NVreg_ModifyDeviceFiles=0 and keep desktop logins off these GPUs; "
        "see docs/admins/enforcement.md");
  }

  void check_policy() {
    static constexpr std::array kActions{"is shown, and its GPU avoided",
                                         "is shown, and its user and the admin are told",
                                         "is stopped"};
    const bool stops = config_.outside_action == OutsideAction::kStop;
    const std::string text =
        formatted("outside use {}{}", kActions.at(static_cast<size_t>(config_.outside_action)),
                  stops ? " after " + format_duration(config_.outside_grace) : "");
    if (stops && ::geteuid() != 0)
      return add("outside", Level::kWarning, text + ", but only this user's",
                 "run the daemon as root");
    add("outside", Level::kOk, text);
  }

  void check_sharing() {
    std::vector<int> short_only;
    for (const Gpu& gpu : gpus_) {
      if (gpu.short_only) short_only.push_back(gpu.names.index);
    }
    const int cap = config_.limits.gpus.value_or(kNoLimit);
    const bool is_fair = config_.policy.order == Order::kFair;
    Strings rules{is_fair ? "the order is fair: those who have had the least GPU time go first"
                          : "first come, first served, but users who hold an even share or more go "
                            "behind the rest"};
    Strings choices;
    if (short_only.empty()) {
      choices.emplace_back("[policy] short_gpus keeps some GPUs for jobs with a short --time");
    } else {
      rules.push_back(formatted("GPU {} is kept for jobs of up to {}", comma_list(short_only),
                                format_duration(config_.short_time)));
    }
    if (!is_fair) choices.emplace_back("[policy] order = \"fair\" counts past use too");
    if (cap == kNoLimit) {
      choices.emplace_back("[limits] max_gpus caps what one user holds");
    } else {
      rules.push_back(formatted("a user holds at most {}", counted(cap, "GPU")));
    }
    add("queue", choices.empty() ? Level::kOk : Level::kNote, join(rules, "; "),
        choices.empty() ? std::nullopt
                        : std::optional("if people wait too long: " + join(choices, "; ")));
    if (!gpus_.empty() && short_only.size() == gpus_.size())
      add("queue", Level::kWarning, "every GPU is kept for short jobs, so all others are refused",
          "name fewer in [policy] short_gpus");
    check_named("queue", "policy.short_gpus", config_.short_gpus);
  }

  void check_named(const char* check, const char* key, const Strings& ids) {
    for (const std::string& id : ids) {
      if (std::none_of(gpus_.begin(), gpus_.end(),
                       [&](const Gpu& gpu) { return is_named_by(id, gpu); }))
        add(check, Level::kWarning,
            formatted("{} has {}, which names no GPU", key, quoted_value(id)),
            "take the UUID from 'gpuq status --detailed'");
    }
  }

  void check_notifications() {
    const Notifier& notifier = with_.notifier;
    Strings channels;
    for (const auto& [channel, set_up] : {std::pair{Channel::kEmail, notifier.can_mail()},
                                          {Channel::kSlack, !config_.slack_url.empty()},
                                          {Channel::kWebhook, !config_.webhook_url.empty()}}) {
      if (set_up) channels.emplace_back(name_of(channel));
      if (set_up && notifier.failure(channel))
        add("notifications", Level::kWarning,
            formatted("the last message by {} failed", name_of(channel)),
            "'gpuq admin notify-test' says why");
    }
    const bool has_hook = !config_.slack_url.empty() || !config_.webhook_url.empty();
    if (has_hook || (notifier.can_mail() && !config_.admin_email.empty())) {
      add("notifications", Level::kOk, "by " + join(channels, ", "));
    } else {
      add("notifications", Level::kWarning, "no admin would hear of a failed GPU",
          notifier.can_mail() ? "set [admin] email"
                              : "set [admin] email and [email] server, or [slack] url");
    }
    if ((config_.outside_action != OutsideAction::kShow || config_.idle_limit) &&
        config_.slack_url.empty() && (config_.addresses.empty() || !notifier.can_mail()))
      add("notifications", Level::kWarning,
          "users would not hear before a process of theirs is stopped",
          "set [email.addresses], or [slack] url");
    struct stat file {};
    if ((has_hook || !config_.mail.password.empty()) && ::stat(config_.file.c_str(), &file) == 0 &&
        (file.st_mode & S_IROTH) != 0)
      add("notifications", Level::kWarning,
          "everyone can read the configuration, which has a password or a webhook's URL",
          "chmod 600 " + config_.file);
  }

  const Examining& with_;
  const Config& config_;
  const std::vector<Gpu>& gpus_;
  int caller_;
  protocol::Findings report_;
};

}  // namespace

Result<> handle(const Examining& with, const Call& call,
                const protocol::DoctorRequest& /*request*/) {
  with.readings.when_fresh(
      *call.client,
      [&with, call](const auto& freshness) { call.reply(Doctor(with, call).examine(freshness)); },
      std::chrono::seconds(30));
  return {};
}

}  // namespace gl::daemon
