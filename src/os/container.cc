#include "os/container.h"

#include <sys/stat.h>

#include "os/cgroup.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::os {
namespace {

/// The length of the path up to the end of a container's own cgroup; 0 if it has none.
size_t container_part(const std::string& path) {
  size_t end = 0;
  std::string parent;
  for (const std::string& name : split(path, "/")) {
    end = path.find(name, end) + name.size();
    // The systemd driver makes docker-ID.scope, and the cgroupfs driver docker/ID or libpod-ID.
    const bool has_id = !name.ends_with(".service") && !name.ends_with(".slice");
    const auto prefixes = {"docker-", "libpod-", "cri-containerd-", "nerdctl-", "crio-"};
    if (parent == "docker" ||
        (has_id && std::any_of(prefixes.begin(), prefixes.end(),
                               [&](const char* prefix) { return name.starts_with(prefix); })))
      return end;
    parent = name;
  }
  return 0;
}

}  // namespace

std::optional<UserId> starter_of_container(int pid) {
  static const auto mount = own_cgroup_mount();
  const std::string membership = process_file(pid, "cgroup");
  const std::string unified = mount ? mount->folder_for(membership).value_or("") : "";
  Strings folders{unified};
  for (const std::string& line : split(membership, "\n")) {
    constexpr std::string_view kDevices = ":devices:";  // Where runtimes work on a cgroup v1 host.
    if (const size_t at = line.find(kDevices); at != std::string::npos)
      folders.push_back("/sys/fs/cgroup/devices" + line.substr(at + kDevices.size()));
  }
  for (const std::string& folder : folders) {
    // A user's systemd can make a scope under any name, but only below a cgroup of theirs.
    const std::string own = folder.substr(0, container_part(folder));
    struct stat status {};
    if (!own.empty() && ::stat(own.c_str(), &status) == 0 && status.st_uid != 0)
      return status.st_uid;
    if (!own.empty() && ::stat(folder_of(own).c_str(), &status) == 0) return status.st_uid;
  }
  return std::nullopt;
}

bool descends_from_scheduler(int pid) {
  static const Strings starters{"sge_shepherd", "slurmstepd", "condor_starter", "mesos-agent",
                                "mesos-slave",  "pbs_mom",    "sbatchd"};
  constexpr int kDeepest = 256;
  auto process = inspect_process(pid);
  for (int depth = 0; process && depth < kDeepest; ++depth) {
    if (is_named(*process, starters) && real_user_of(process->id.pid) == 0U) return true;
    process = inspect_process(process->parent);
  }
  return false;
}

}  // namespace gl::os
