#include "daemon/log_space.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

#include "core/job.h"
#include "daemon/log.h"
#include "os/disk_space.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

struct UsersLogs {
  UserId uid = 0;
  Bytes total = 0;
  std::multimap<time_t, std::pair<std::string, Bytes>> by_age;
};

UsersLogs largest_user_of(const std::string& folder) {
  // Emptying one of a block or two would free nothing.
  constexpr Bytes kSmallest = Bytes{8} * 1024;
  std::map<UserId, UsersLogs> users;
  for (const std::string& name : os::list_folder(folder)) {
    std::string path = formatted("{}/{}", folder, name);
    struct stat file {};
    if (!name.starts_with("job_") || ::lstat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode))
      continue;
    const Bytes size = file.st_blocks * 512;
    UsersLogs& own = users.try_emplace(file.st_uid, UsersLogs{file.st_uid}).first->second;
    own.total += size;
    if (size > kSmallest) own.by_age.emplace(file.st_mtime, std::pair(std::move(path), size));
  }
  const auto largest = std::max_element(
      users.begin(), users.end(),
      [](const auto& a, const auto& b) { return a.second.total < b.second.total; });
  return largest == users.end() ? UsersLogs() : std::move(largest->second);
}

}  // namespace

void make_room_for_logs(const std::string& folder) {
  auto disk = os::disk_space(os::open_file(folder, O_RDONLY | O_DIRECTORY));
  if (!disk || disk->free >= 2 * disk->reserve) return;
  UsersLogs logs = largest_user_of(folder);
  size_t emptied = 0;
  for (const auto& [age, entry] : logs.by_age) {
    // If the largest user has little, the disk is full of something else.
    if (logs.total <= disk->reserve || disk->free >= 3 * disk->reserve) break;
    // Truncated rather than deleted, as a file that is open would keep its space.
    const os::Fd file = os::open_file(entry.first, O_WRONLY | O_TRUNC | O_NOFOLLOW);
    if (!file) continue;
    os::write_all(
        file.get(),
        "[gpu-lease: earlier output was deleted, as the disk was nearly full and your logs "
        "took the most]\n");
    logs.total -= entry.second;
    disk->free += entry.second;
    ++emptied;
  }
  if (emptied > 0)
    log("the disk is nearly full, so {} of uid {} were emptied", counted(emptied, "log"), logs.uid);
}

}  // namespace gl::daemon
