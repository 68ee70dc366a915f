#include "daemon/host/log_space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "daemon/runtime/log.h"
#include "model/job.h"
#include "os/disk_space.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

struct Log {
  std::string path;
  UserId uid = 0;
  Bytes size = 0;
  time_t written = 0;
};

void visit_logs(const std::string& folder, const std::function<void(const Log&)>& visit) {
  os::visit_folder(folder, [&](std::string_view name) {
    std::string path = formatted("{}/{}", folder, name);
    struct stat file {};
    if (name.starts_with("job_") && ::lstat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode))
      visit({std::move(path), file.st_uid, Bytes{512} * file.st_blocks, file.st_mtime});
  });
}

/// The user whose logs take the most, and how much that is.
std::pair<UserId, Bytes> largest_user_of(const std::string& folder) {
  std::map<UserId, Bytes> totals;
  visit_logs(folder, [&](const Log& one) { totals[one.uid] += one.size; });
  if (totals.empty()) return {};
  return *std::max_element(totals.begin(), totals.end(),
                           [](const auto& a, const auto& b) { return a.second < b.second; });
}

/// As few of the user's oldest logs as take that much, by age.
std::multimap<time_t, Log> oldest_logs_of(const std::string& folder, UserId uid, Bytes wanted) {
  // Emptying one of a block or two would free nothing.
  constexpr Bytes kSmallest = Bytes{8} * 1024;
  std::multimap<time_t, Log> oldest;
  Bytes total = 0;
  visit_logs(folder, [&](const Log& one) {
    if (one.uid != uid || one.size <= kSmallest || ::access(one.path.c_str(), W_OK) != 0) return;
    oldest.emplace(one.written, one);
    total += one.size;
    while (total - oldest.rbegin()->second.size >= wanted) {
      total -= oldest.rbegin()->second.size;
      oldest.erase(std::prev(oldest.end()));
    }
  });
  return oldest;
}

}  // namespace

void make_room_for_logs(const std::string& folder) {
  const auto disk = os::disk_space(os::open_file(folder, O_RDONLY | O_DIRECTORY));
  if (!disk || disk->free >= 2 * disk->reserve) return;
  const auto [uid, total] = largest_user_of(folder);
  // If the largest user has little, the disk is full of something else.
  if (total <= disk->reserve) return;
  const Bytes wanted = std::min(total - disk->reserve, 3 * disk->reserve - disk->free);
  size_t emptied = 0;
  for (const auto& [written, one] : oldest_logs_of(folder, uid, wanted)) {
    // Truncated rather than deleted, as a file that is open would keep its space.
    const os::Fd file = os::open_file(one.path, O_WRONLY | O_TRUNC | O_NOFOLLOW);
    if (!file) continue;
    os::write_all(
        file.get(),
        "[gpu-lease: earlier output was deleted, as the disk was nearly full and your logs "
        "took the most]\n");
    ++emptied;
  }
  if (emptied > 0)
    log("the disk is nearly full, so {} of uid {} were emptied", counted(emptied, "log"), uid);
}

}  // namespace gl::daemon
