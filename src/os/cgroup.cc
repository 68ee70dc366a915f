#include "os/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>

#include "os/files.h"

namespace gl::os {

std::optional<std::string> CgroupMount::folder_for(std::string_view membership) const {
  const std::string prefix = "0::" + (root == "/" ? "" : root);
  for (const std::string& line : split(membership, "\n")) {
    if (line == prefix || line == prefix + "/") return folder;
    if (line.starts_with(prefix + "/")) return folder + line.substr(prefix.size());
  }
  return std::nullopt;
}

std::optional<CgroupMount> find_cgroup_mount(std::string_view mountinfo) {
  for (const std::string& line : split(mountinfo, "\n")) {
    if (line.find(" - cgroup2 ") == std::string::npos) continue;
    const Strings fields = split(line, " ");
    if (fields.size() > 4) return CgroupMount{.folder = fields[4], .root = fields[3]};
  }
  return std::nullopt;
}

std::optional<CgroupMount> own_cgroup_mount() {
  return find_cgroup_mount(read_file("/proc/self/mountinfo").value_or(""));
}

Fd Cgroup::open() const { return open_file(folder_, O_RDONLY | O_DIRECTORY); }

Result<bool> Cgroup::create() const {
  if (::mkdir(folder_.c_str(), 0755) == 0) return true;
  if (errno == EEXIST) return false;
  return cannot("make the cgroup", folder_);
}

Result<> Cgroup::move_in(int pid) const {
  if (write("cgroup.procs", std::to_string(pid))) return {};
  return cannot("move the command into", folder_);
}

bool Cgroup::populated() const {
  const auto events = read_file(folder_ + "/cgroup.events");
  if (!events) return errno != ENOENT && errno != ENODEV;
  return events->find("populated 0") == std::string::npos;
}

std::vector<int> Cgroup::pids() const {
  std::vector<int> pids;
  for (const std::string& folder : folders()) {
    for (const std::string& line : split(read_file(folder + "/cgroup.procs").value_or(""), "\n")) {
      if (const auto pid = to_integer<int>(line)) pids.push_back(*pid);
    }
  }
  return pids;
}

void Cgroup::kill() const { write("cgroup.kill", "1"); }

bool Cgroup::remove() const {
  if (::rmdir(folder_.c_str()) == 0 || errno == ENOENT) return true;
  for (auto all = folders(); !all.empty(); all.pop_back()) ::rmdir(all.back().c_str());
  return !exists(folder_);
}

std::string Cgroup::read(std::string_view file) const {
  return std::string(trim(read_file(formatted("{}/{}", folder_, file)).value_or("")));
}

bool Cgroup::write(std::string_view file, std::string_view text) const {
  return write_file(formatted("{}/{}", folder_, file), text);
}

bool Cgroup::enable(std::string_view controller, const Cgroup& top) const {
  const auto has_it = [controller](const Cgroup& cgroup) {
    const Strings names = split(cgroup.read("cgroup.controllers"), " ");
    return std::find(names.begin(), names.end(), controller) != names.end();
  };
  if (has_it(*this)) return true;
  for (size_t end = top.folder_.size(); end != std::string::npos;
       end = folder_.find('/', end + 1)) {
    const Cgroup above(folder_.substr(0, end));
    // In any but the root, processes beside a processor controller would bar all below from use.
    if (above.read("cgroup.type").empty() || above.read("cgroup.procs").empty())
      above.write("cgroup.subtree_control", formatted("+{}", controller));
  }
  return has_it(*this);
}

/// A limit is a number or "max", and for cpu.max that is followed by the period.
static double amount_of(const std::string& limit) {
  const Strings words = split(limit, " \n");
  const auto number = [&](size_t i) {
    return i < words.size() ? to_integer<uint64_t>(words[i]) : std::nullopt;
  };
  return number(0) ? static_cast<double>(number(0).value_or(0)) /
                         static_cast<double>(number(1).value_or(1))
                   : HUGE_VAL;
}

Cgroup::Limits Cgroup::limits_below(const Cgroup& outer) const {
  Limits limits;
  for (std::string folder = folder_; folder.size() > outer.folder_.size();
       folder = folder_of(folder)) {
    for (const char* file :
         {"memory.max", "memory.high", "memory.swap.max", "cpu.max", "pids.max"}) {
      const auto limit = read_file(formatted("{}/{}", folder, file));
      if (limit && (!limits.contains(file) || amount_of(*limit) < amount_of(limits[file])))
        limits[file] = *limit;
    }
    const std::string processors = read_file(folder + "/cpuset.cpus").value_or("");
    if (!trim(processors).empty()) limits.try_emplace("cpuset.cpus", processors);
  }
  return limits;
}

Result<> Cgroup::set_limits(const Limits& limits, const Cgroup& top) const {
  for (const auto& [file, limit] : limits) {
    const std::string target = formatted("{}/{}", folder_, file);
    const std::string present = read_file(target).value_or("");
    if (limit == present ||
        (limit.starts_with("max") && (present.empty() || present.starts_with("max"))))
      continue;
    enable(file.substr(0, file.find('.')), top);
    if (!write_file(target, limit)) return cannot("set", target);
  }
  return {};
}

std::vector<std::string> Cgroup::folders() const {
  std::vector<std::string> all{folder_};
  for (size_t i = 0; i < all.size(); ++i) {
    // Each child adds a link, and a cgroup has dozens of files to list.
    struct stat folder {};
    if (::stat(all[i].c_str(), &folder) == 0 && folder.st_nlink == 2) continue;
    for (const std::string& name : list_subfolders(all[i])) {
      all.push_back(formatted("{}/{}", all[i], name));
    }
  }
  return all;
}

}  // namespace gl::os
