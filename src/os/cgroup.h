#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "os/fd.h"

namespace gl::os {

/// Where cgroup v2 is mounted: /sys/fs/cgroup, or its `unified` folder on a hybrid host.
struct CgroupMount {
  std::string folder;
  std::string root;  ///< The cgroup at `folder`, as /proc/PID/cgroup names it.

  /// The folder of the cgroup v2 in `membership`, the text of a /proc/PID/cgroup.
  [[nodiscard]] std::optional<std::string> folder_for(std::string_view membership) const;
};

/// The first cgroup v2 mount in the text of a /proc/PID/mountinfo.
std::optional<CgroupMount> find_cgroup_mount(std::string_view mountinfo);
/// The same among the caller's own mounts.
std::optional<CgroupMount> own_cgroup_mount();

/// One cgroup v2 and those below it.
class Cgroup {
 public:
  explicit Cgroup(std::string folder) : folder_(std::move(folder)) {}

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] Fd open() const;

  /// Whether it had to be made.
  [[nodiscard]] Result<bool> create() const;

  /// Blocks for some milliseconds on most kernels.
  [[nodiscard]] Result<> move_in(int pid) const;

  /// True also when it cannot be told, since unknown is not empty.
  [[nodiscard]] bool populated() const;
  [[nodiscard]] std::vector<int> pids() const;

  /// Kills every process at once, where the kernel can (Linux 5.14).
  void kill() const;

  /// Removes every empty cgroup from here down. Returns whether this one is gone.
  [[nodiscard]] bool remove() const;

  /// The text of one of its files; empty if it has no such file.
  [[nodiscard]] std::string read(std::string_view file) const;
  bool write(std::string_view file,
             std::string_view text) const;  // NOLINT(modernize-use-nodiscard)

  /// Turns the controller on from `top` down to just above this cgroup, as far as that can be done.
  /// Returns whether this cgroup has it.
  bool enable(std::string_view controller,
              const Cgroup& top) const;  // NOLINT(modernize-use-nodiscard)

  /// By the name of the file that holds each.
  using Limits = std::map<std::string, std::string>;
  /// The tightest memory, processor and task limits from this cgroup up to just below `outer`.
  [[nodiscard]] Limits limits_below(const Cgroup& outer) const;
  /// Enables controllers from `top` down as needed.
  [[nodiscard]] Result<> set_limits(const Limits& limits, const Cgroup& top) const;

 private:
  /// This cgroup and all below it, parents first.
  [[nodiscard]] std::vector<std::string> folders() const;

  std::string folder_;
};

}  // namespace gl::os
