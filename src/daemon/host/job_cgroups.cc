#include "daemon/host/job_cgroups.h"

#include <algorithm>

#include "daemon/runtime/log.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

constexpr size_t kMostCachedFilters = 64;
constexpr Duration kRemovalDelay = std::chrono::milliseconds(20);

/// Begins the name of the cgroup that the jobs from one system service share.
constexpr std::string_view kServicePrefix = "from-";

bool is_service_group(const std::string& folder) {
  return folder.substr(folder.rfind('/') + 1).starts_with(kServicePrefix);
}

/// The system service that a cgroup is part of, as a JupyterHub user's server is; or nothing.
std::string service_of(const std::string& folder) {
  for (const std::string& name : split(folder, "/")) {
    if (name == "user.slice") break;
    if (name.ends_with(".service")) return name;
  }
  return "";
}

os::Cgroup slice_of(UserId uid, const os::Cgroup& top) {
  return os::Cgroup(formatted("{}/user.slice/user-{}.slice", top.folder(), uid));
}

/// Taking a process out of such a cgroup would free it from its scheduler's or container's limits.
bool belongs_to_another_manager(std::string_view cgroups) {
  const auto names = {"slurm",  "condor",     "mesos",     "kubepods",  "docker",
                      "libpod", "containerd", "crio",      "/lxc",      "/machine.slice",
                      "/sge",   "/ocs",       "/pbs_jobs", "/gpu-lease"};
  return std::any_of(names.begin(), names.end(), [&](const char* name) {
    return cgroups.find(name) != std::string_view::npos;
  });
}

// So that a lease is no way around the limits of the user's slice.
void copy_limits(const os::Cgroup& own, UserId uid, const os::Cgroup& top) {
  const os::Cgroup slice = slice_of(uid, top);
  const auto limits = slice.limits_below(os::Cgroup(os::folder_of(slice.folder())));
  if (auto set = own.set_limits(limits, top); !set) log("{}", set.error().message);
}

// So that a lease is no way around the limits of the service or scope that `run` was called from.
void copy_callers_limits(const Job& job, const os::Cgroup& caller, const os::Cgroup& top) {
  const os::Cgroup slice = slice_of(job.uid, top);
  const std::string above = os::folder_of(job.attempt->cgroup);
  const auto limits =
      caller.limits_below(caller.folder().starts_with(slice.folder()) ? slice : top);
  if (auto set =
          os::Cgroup(is_service_group(above) ? above : job.attempt->cgroup).set_limits(limits, top);
      !set)
    log("{}", set.error().message);
}

Result<bool> create_cgroup(const std::string& folder, UserId uid, const os::Cgroup& top,
                           const Controllers& controllers) {
  if (auto made = os::Cgroup(folder).create()) return made;
  const os::Cgroup above(os::folder_of(folder));
  const bool for_service = is_service_group(above.folder());
  const os::Cgroup users(for_service ? os::folder_of(above.folder()) : above.folder());
  auto made = users.create();
  if (made == true) {
    controllers.pass_down(users);
    copy_limits(users, uid, top);
  }
  if (made && for_service) made = above.create();
  if (made && for_service) controllers.pass_down(above);
  return made ? os::Cgroup(folder).create() : made;
}

// The kernel takes only a number. If the process is alive before and after, it was the one moved.
Result<> move_process(const ProcessId& id, const std::string& folder) {
  const os::Fd process = os::open_process(id);
  auto moved = !process ? Result<>() : os::Cgroup(folder).move_in(id.pid);
  if (!process || os::has_exited(process)) return fail(Code::kCancelled, "its process was killed");
  return moved;
}

/// Runs on the worker.
Result<> create_and_move(const Job& job, const std::string& caller, const os::Cgroup& top,
                         const Controllers& controllers) {
  if (auto made = create_cgroup(job.attempt->cgroup, job.uid, top, controllers); !made)
    return pass_on(made);
  if (!caller.empty()) copy_callers_limits(job, os::Cgroup(caller), top);
  return move_process(job.attempt->process, job.attempt->cgroup);
}

}  // namespace

JobCgroups::JobCgroups(Loop& loop, const Config& config, const std::string& state_dir)
    : worker_(loop, 1), removal_(loop) {
  auto ready = set_up(config, state_dir);
  if (ready) ready = try_fence();
  fence_works_ = ready.has_value();
  if (!ready) limitation_ = ready.error().message;
}

Result<> JobCgroups::set_up(const Config& config, const std::string& state_dir) {
  if (::geteuid() != 0) return fail(Code::kDenied, "the daemon is not root");
  if (!config.use_cgroups) return fail(Code::kDenied, "cgroups.enabled is false");
  mount_ = os::own_cgroup_mount();
  if (!mount_) return fail(Code::kDenied, "cgroup v2 is not mounted");
  // Named after the state folder, so that a restart finds it and other daemons leave it alone.
  // The systemd unit names a cgroup of another unit's, which its own restarts leave alone.
  const std::string parent =
      config.cgroup_parent.empty()
          ? mount_->folder + os::environment_value("GPU_LEASE_JOBS_CGROUP").value_or("")
          : os::real_path(config.cgroup_parent);
  const os::Cgroup base(formatted("{}/gpu-lease-{}", parent, fingerprint(state_dir)));
  if (!base.folder().starts_with(mount_->folder + "/")) {
    return fail(Code::kUsage, "cgroups.parent is not a folder below {}", mount_->folder);
  }
  if (auto made = base.create(); !made) return pass_on(made);
  base_ = base;
  controllers_ = {base, os::Cgroup(mount_->folder)};
  return {};
}

Result<> JobCgroups::try_fence() const {
  const os::Cgroup trial(base_->folder() + "/trial");
  if (auto made = trial.create(); !made) return pass_on(made);
  const auto filter = os::DeviceFilter::create({}, {});
  auto attached = filter ? filter->attach(trial) : pass_on(filter);
  (void)trial.remove();
  return attached;
}

bool JobCgroups::can_fence(const std::vector<Gpu>& gpus) const {
  return fence_works_ && !gpus.empty() && std::all_of(gpus.begin(), gpus.end(), [](const Gpu& gpu) {
           return !gpu.devices.empty() || !gpu.fault.empty();
         });
}

CgroupLocation JobCgroups::locate(int pid) const {
  if (!base_ || !mount_) return {};
  const std::string membership = os::process_file(pid, "cgroup");
  const auto folder = mount_->folder_for(membership);
  if (!folder) return {};

  CgroupLocation found{.movable = true, .folder = *folder};
  if (folder->starts_with(base_->folder() + "/")) {
    for (const std::string& name : split(folder->substr(base_->folder().size()), "/")) {
      const auto id = name.starts_with("job-")
                          ? to_integer<JobId>(name.substr(4, name.find('.') - 4))
                          : std::nullopt;
      if (id) found.inside.insert(found.inside.begin(), *id);
    }
  } else if (belongs_to_another_manager(*folder)) {
    found.movable = false;
  } else if (*folder != mount_->folder) {
    // Whatever it is called, a cgroup with a device filter that ours lack is somebody's
    // confinement.
    const auto theirs =
        os::count_device_filters(os::Cgroup(*folder), os::FilterScope::kWithInherited);
    const auto ours = os::count_device_filters(*base_, os::FilterScope::kWithInherited);
    found.movable = theirs && ours && *theirs <= *ours;
  }
  return found;
}

std::string JobCgroups::folder_for(const Job& job, const Job* parent,
                                   const std::string& caller) const {
  std::string above = formatted("{}/user-{}", base_->folder(), job.uid);
  if (parent != nullptr) {
    above = parent->attempt->cgroup;
  } else if (const std::string service = service_of(caller);
             !service.empty() && !caller.starts_with(base_->folder())) {
    above += formatted("/{}{}", kServicePrefix, service.substr(0, 200));
  }
  const std::string plain = formatted("{}/job-{}", above, job.id);
  // An existing cgroup cannot be used. It has the fence of an earlier attempt, or holds the process
  // of a request that had this id when a daemon died before storing it.
  std::string folder = plain;
  for (int serial = 2; os::exists(folder); ++serial) folder = formatted("{}.{}", plain, serial);
  return folder;
}

void JobCgroups::refresh_limits(UserId uid) {
  const Duration now = os::monotonic_time();
  if (!base_ || !mount_ || (limits_due_.contains(uid) && now < limits_due_[uid])) return;
  limits_due_[uid] = now + std::chrono::seconds(10);
  worker_.run([this, uid, own = os::Cgroup(formatted("{}/user-{}", base_->folder(), uid)),
               top = os::Cgroup(mount_->folder)] {
    if (!own.create()) return nullptr;
    controllers_.pass_down(own);
    copy_limits(own, uid, top);
    return nullptr;
  });
}

void JobCgroups::place(const Job& job, const std::string& caller,
                       std::function<void(const Result<>&)> done) {
  worker_.run([this, job, caller, top = os::Cgroup(mount_->folder), done = std::move(done)] {
    return [done, moved = create_and_move(job, caller, top, controllers_)] { done(moved); };
  });
}

void JobCgroups::move(const ProcessId& process, const std::string& folder,
                      std::function<void(const Result<>&)> done) {
  worker_.run([process, folder, done = std::move(done)]() mutable {
    return [done = std::move(done), moved = move_process(process, folder)] { done(moved); };
  });
}

Result<std::string> JobCgroups::create_for(const Job& job) const {
  std::string folder = folder_for(job, nullptr);
  if (auto made = create_cgroup(folder, job.uid, os::Cgroup(mount_->folder), controllers_); !made)
    return pass_on(made);
  return folder;
}

Result<> JobCgroups::fence(const std::string& folder, const std::vector<GpuNames>& allowed,
                           const std::vector<Gpu>& machine) {
  // Whole families are guarded, as a GPU that is dead or unlisted now may come back.
  std::vector<DeviceRange> guarded;
  std::vector<DeviceNumber> own;
  const auto guard = [&guarded](const DeviceRange& range) {
    if (std::none_of(guarded.begin(), guarded.end(), [&](const DeviceRange& known) {
          return known.major == range.major && known.first <= range.first &&
                 range.last <= known.last;
        }))
      guarded.push_back(range);
  };
  for (const Gpu& gpu : machine) {
    for (const DeviceRange& range : gpu.family) guard(range);
    for (const DeviceNumber& device : gpu.devices)
      guard({device.major, device.minor, device.minor});
    if (std::any_of(allowed.begin(), allowed.end(),
                    [&](const GpuNames& one) { return one.uuid == gpu.names.uuid; }))
      own.insert(own.end(), gpu.devices.begin(), gpu.devices.end());
  }
  std::string key;
  for (const DeviceRange& range : guarded)
    key += formatted("{}:{}-{} ", range.major, range.first, range.last);
  for (const DeviceNumber& device : own) key += formatted("{}:{} ", device.major, device.minor);
  auto cached = filters_.find(key);
  if (cached == filters_.end()) {
    auto filter = os::DeviceFilter::create(guarded, own);
    if (!filter) return pass_on(filter);
    if (filters_.size() >= kMostCachedFilters) filters_.clear();
    cached = filters_.emplace(key, std::move(*filter)).first;
  }
  return cached->second.attach(os::Cgroup(folder));
}

void JobCgroups::discard(const std::string& folder) {
  // In batches, away from the moment at which the next job is starting.
  if (discarded_.empty()) removal_.after(kRemovalDelay, [this] { remove_discarded(); });
  discarded_.push_back(folder);
}

void JobCgroups::remove_discarded() {
  worker_.run([this, folders = std::exchange(discarded_, {})]() mutable -> Callback {
    std::erase_if(folders, [](const std::string& folder) {
      if (!os::Cgroup(folder).remove()) return false;
      // That fails, as it should, while another job from the service is there.
      if (const std::string above = os::folder_of(folder); is_service_group(above))
        ::rmdir(above.c_str());
      return true;
    });
    if (folders.empty()) return nullptr;
    return [this, folders] { lingering_.insert(folders.begin(), folders.end()); };
  });
}

void JobCgroups::discard_all_but(const std::set<std::string>& in_use) {
  if (!base_) return;
  Strings groups;
  for (const std::string& user : os::list_subfolders(base_->folder()))
    groups.push_back(formatted("{}/{}", base_->folder(), user));
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const std::string& name : os::list_subfolders(groups[i])) {
      std::string folder = formatted("{}/{}", groups[i], name);
      if (is_service_group(folder)) {
        groups.push_back(std::move(folder));
      } else if (!in_use.contains(folder)) {
        discard(folder);
      }
    }
  }
}

void JobCgroups::retry_discards() {
  for (const std::string& folder : std::exchange(lingering_, {})) discard(folder);
}

void JobCgroups::close() {
  worker_.finish();
  if (base_) (void)base_->remove();
}

}  // namespace gl::daemon
