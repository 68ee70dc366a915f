#include "daemon/host/job_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "daemon/runtime/config.h"
#include "daemon/runtime/log.h"
#include "os/files.h"
#include "os/process_tree.h"
#include "os/socket.h"

namespace gl::daemon {
namespace {

/// The folder, if it is really one and nobody but the daemon can change what is in it.
os::Fd open_own_folder(const std::string& path) {
  os::Fd folder = os::open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat status {};
  const bool ours = folder && ::fstat(folder.get(), &status) == 0 && status.st_uid == ::geteuid() &&
                    (status.st_mode & 022U) == 0;
  return ours ? std::move(folder) : os::Fd();
}

Result<> move_aside(const std::string& path) {
  const std::string aside = formatted("{}.moved-{}", path, os::new_mark());
  if (::rename(path.c_str(), aside.c_str()) != 0) return os::cannot("move aside", path);
  log("{} was not ours, and has been moved to {}", path, aside);
  return {};
}

}  // namespace

Result<> JobFiles::prepare() const {
  if (auto made = os::make_own_folder(logs_, 0755); !made) return made;
  return os::make_own_folder(terminals_, 0755);
}

std::string JobFiles::log_path(JobId id, std::string_view stream) const {
  return formatted("{}/job_{}_{}.log", logs_, id, stream);
}

std::string JobFiles::terminal_path(JobId id) const {
  return formatted("{}/job_{}.sock", terminals_, id);
}

Result<os::Fd> JobFiles::open_log(const Job& job, std::string_view stream) const {
  const std::string path = log_path(job.id, stream);
  os::Fd file = os::open_file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  struct stat status {};
  // One that is left from a database since deleted belongs to another job.
  if (file && ::fstat(file.get(), &status) == 0 && status.st_uid == job.uid &&
      (status.st_size == 0 || job.attempt->number > 1)) {
    return file;
  }
  if (file || errno != ENOENT) ::unlink(path.c_str());
  file = os::open_file(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (!file ||
      (job.uid != ::geteuid() && ::fchown(file.get(), job.uid, static_cast<gid_t>(-1)) != 0)) {
    const Code code = errno == ENOSPC || errno == EROFS ? Code::kStorage : Code::kInternal;
    return fail(code, "{}", os::cannot("create the log", path).value().message);
  }
  return file;
}

Result<os::Fd> JobFiles::listen_for_terminal(const Job& job) const {
  return os::listen_at(terminal_path(job.id), job.uid);
}

void JobFiles::remove_terminal(JobId id) const { ::unlink(terminal_path(id).c_str()); }

Result<> JobFiles::link_logs(const std::string& link) const {
  // Scripts look for the machine's link in /tmp, where anyone could take the name first. Whatever
  // stands in the way of another link is someone's data.
  const bool may_move = link == kMachineLogsLink;
  const std::string path = os::folder_of(link);
  os::Fd folder = open_own_folder(path);
  // Nothing of a squatter's is entered, followed or deleted.
  for (int tries = 0; !folder && tries < 5; ++tries) {
    struct stat status {};
    const bool present = ::lstat(path.c_str(), &status) == 0;
    if (present && !may_move) {
      return fail(
          Code::kUsage,
          "logs.link is not made, as {} is a link or a folder that others can change; put it "
          "in a folder of its own",
          path);
    }
    if (auto moved = present ? move_aside(path) : Result<>(); !moved) return moved;
    ::mkdir(path.c_str(), 0755);
    folder = open_own_folder(path);
  }
  if (!folder) return os::cannot("make the folder", path);
  if (os::real_path(link) == logs_) return {};  // An earlier daemon has made it.

  const std::string name = link.substr(link.rfind('/') + 1);
  struct stat status {};
  if (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      !S_ISLNK(status.st_mode)) {
    if (!may_move)
      return fail(Code::kUsage, "logs.link is not made, as {} exists; choose a name that is free",
                  link);
    if (auto moved = move_aside(link); !moved) return moved;
  }
  ::unlinkat(folder.get(), name.c_str(), 0);
  if (::symlinkat(logs_.c_str(), folder.get(), name.c_str()) != 0)
    return os::cannot("make the link", link);
  return {};
}

}  // namespace gl::daemon
