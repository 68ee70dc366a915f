#include "daemon/housekeeping.h"

#include <sys/stat.h>

#include <algorithm>

#include "daemon/log.h"
#include "daemon/log_space.h"
#include "os/clock.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr int kRowsPerBatch = 500;

/// The logs that were last written before then, each with its job.
std::vector<std::pair<JobId, std::string>> find_old_logs(const std::string& folder,
                                                         Duration before) {
  std::vector<std::pair<JobId, std::string>> old;
  os::visit_folder(folder, [&](std::string_view name) {
    const Strings parts = split(name, "_");
    const JobId id =
        parts.size() == 3 && parts[0] == "job" ? to_integer<JobId>(parts[1]).value_or(0) : 0;
    std::string path = formatted("{}/{}", folder, name);
    struct stat status {};
    if (id != 0 && ::lstat(path.c_str(), &status) == 0 &&
        std::chrono::seconds(status.st_mtime) < before) {
      old.emplace_back(id, std::move(path));
    }
  });
  return old;
}

}  // namespace

void Housekeeping::start() {
  // Each round, as cleaners of /tmp remove old links.
  if (!config_.logs_link.empty()) {
    if (const auto linked = files_.link_logs(config_.logs_link); !linked)
      log("{}", linked.error().message);
  }
  expire_history();
  if (config_.keep_logs) expire_logs(*config_.keep_logs);
  const Duration shortest =
      std::min(config_.keep_logs.value_or(4h), config_.keep_history.value_or(4h));
  next_round_.after(std::clamp<Duration>(shortest / 4, 100ms, 1h), [this] { start(); });
}

void Housekeeping::watch_disk() {
  if (os::monotonic_time() < disk_look_due_) return;
  disk_look_due_ = kNever;
  worker_.run([this] {
    const Duration began = os::monotonic_time();
    make_room_for_logs(files_.logs_folder());
    // A disk can stay nearly full for months, and a long folder is slow to list.
    return [this, due = began + 50 * (os::monotonic_time() - began)] { disk_look_due_ = due; };
  });
}

void Housekeeping::expire_history() {
  if (!config_.keep_history) return;
  const auto deleted =
      ledger_.store().expire(os::wall_time() - *config_.keep_history, kRowsPerBatch);
  if (deleted == kRowsPerBatch) next_batch_.after(50ms, [this] { expire_history(); });
}

// Listing and deleting can both be slow, so only the choice between them is made on the loop.
void Housekeeping::expire_logs(Duration age) {
  const Duration before = os::wall_time() - age;
  worker_.run([this, before] {
    return [this, before, old = find_old_logs(files_.logs_folder(), before)]() mutable {
      std::erase_if(old, [&](const auto& entry) {
        const auto job = ledger_.recall(entry.first);
        return job && job->ended_at.value_or(before) >= before;
      });
      worker_.run([old = std::move(old)] {
        for (const auto& entry : old) ::unlink(entry.second.c_str());
        return nullptr;
      });
    };
  });
}

}  // namespace gl::daemon
