#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "daemon/host/controllers.h"
#include "daemon/runtime/config.h"
#include "daemon/runtime/loop.h"
#include "model/job.h"
#include "os/cgroup.h"
#include "os/device_filter.h"

namespace gl::daemon {

/// Where a caller stands among the cgroups.
struct CgroupLocation {
  std::vector<JobId> inside;  ///< Our jobs' cgroups that it is in, innermost first.
  bool movable = false;       ///< Whether its command may be put in a cgroup of ours.
  std::string folder;         ///< Of its own cgroup.
};

/// The jobs' cgroups, `user-UID/job-N` below one of the daemon's own, and their fences.
class JobCgroups {
 public:
  JobCgroups(Loop& loop, const Config& config, const std::string& state_dir);

  /// Whether there are cgroups, and if so whether a fence can be attached to them.
  [[nodiscard]] bool available() const { return base_.has_value(); }
  [[nodiscard]] bool can_fence(const std::vector<Gpu>& gpus) const;
  [[nodiscard]] std::string folder() const { return base_ ? base_->folder() : ""; }
  [[nodiscard]] const std::string& limitation() const { return limitation_; }

  [[nodiscard]] const Controllers& controllers() const { return controllers_; }

  [[nodiscard]] CgroupLocation locate(int pid) const;

  /// The folder for a new job's cgroup. `caller` is that of the process that asks for it.
  [[nodiscard]] std::string folder_for(const Job& job, const Job* parent,
                                       const std::string& caller = "") const;

  /// Copies the limits of the user's slice, which is there only while they are logged in.
  void refresh_limits(UserId uid);
  /// Makes the job's cgroup and moves its process in, off the loop. The limits of the cgroup
  /// `caller` go with it.
  void place(const Job& job, const std::string& caller, std::function<void(const Result<>&)> done);
  /// Moves one more process into a cgroup that exists, off the loop.
  void move(const ProcessId& process, const std::string& folder,
            std::function<void(const Result<>&)> done);

  /// Makes a cgroup that is new, for a job whose processes will be born in it. Returns its folder.
  [[nodiscard]] Result<std::string> create_for(const Job& job) const;

  /// Lets the cgroup open no GPU but these, whether or not `machine` lists it. Every fence on a
  /// cgroup must allow an open, so a second one can only close more.
  Result<> fence(const std::string& folder, const std::vector<GpuNames>& allowed,
                 const std::vector<Gpu>& machine);

  /// Removes a cgroup, soon or when the helpers that are still in it have gone.
  void discard(const std::string& folder);

  /// Discards the cgroups that an earlier daemon left, other than these.
  void discard_all_but(const std::set<std::string>& in_use);
  void retry_discards();

  /// Removes whatever is empty, the daemon's own cgroup included.
  void close();

 private:
  Result<> set_up(const Config& config, const std::string& state_dir);
  Result<> try_fence() const;

  void remove_discarded();

  Workers worker_;
  Timer removal_;
  std::optional<os::CgroupMount> mount_;
  std::optional<os::Cgroup> base_;
  Controllers controllers_;
  bool fence_works_ = false;
  std::string limitation_;
  std::map<std::string, os::DeviceFilter> filters_;
  std::map<UserId, Duration> limits_due_;
  Strings discarded_;
  std::set<std::string> lingering_;
};

}  // namespace gl::daemon
