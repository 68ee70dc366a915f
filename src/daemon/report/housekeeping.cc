#include "daemon/report/housekeeping.h"

#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>

#include "daemon/host/log_space.h"
#include "daemon/runtime/log.h"
#include "os/clock.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr int kRowsPerBatch = 500;

/// Paths, each with its job.
using Logs = std::vector<std::pair<JobId, std::string>>;

/// The logs that were last written before that time of day.
Logs find_old_logs(const std::string& folder, Duration before) {
  Logs old;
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
  if (!parts_.config.logs_link.empty()) {
    if (const auto linked = parts_.files.link_logs(parts_.config.logs_link); !linked)
      log("{}", linked.error().message);
  }
  expire_history();
  if (parts_.config.keep_logs) expire_logs(*parts_.config.keep_logs);
  const Duration shortest =
      std::min(parts_.config.keep_logs.value_or(4h), parts_.config.keep_history.value_or(4h));
  next_round_.after(std::clamp<Duration>(shortest / 4, 100ms, 1h), [this] { start(); });
}

void Housekeeping::tick() {
  if (parts_.store.tidy()) ::malloc_trim(0);  // What a long queue took goes back too.
  if (os::wall_time() - thinned_at_ >= 1h) thin_tallies();
  watch_disk();
}

/// Tallies are merged into hours after two days, and into days after eight.
void Housekeeping::thin_tallies() {
  constexpr int64_t kHour = 3600;
  constexpr int64_t kDay = 24 * kHour;
  const int64_t last = std::exchange(thinned_at_, os::wall_time()) / 1s;
  for (const auto& [age, period] : {std::pair{2 * kDay, kHour}, {8 * kDay, kDay}})
    (void)parts_.store.thin(last - age - period, thinned_at_ / 1s - age, period);
}

void Housekeeping::watch_disk() {
  if (os::monotonic_time() < disk_look_due_) return;
  disk_look_due_ = kNever;
  worker_.run([this] {
    const Duration began = os::monotonic_time();
    make_room_for_logs(parts_.files.logs_folder());
    // A disk can stay nearly full for months, and a long folder is slow to list.
    return [this, due = began + 50 * (os::monotonic_time() - began)] { disk_look_due_ = due; };
  });
}

void Housekeeping::expire_history() {
  if (!parts_.config.keep_history) return;
  const auto deleted =
      parts_.store.expire(os::wall_time() - *parts_.config.keep_history, kRowsPerBatch);
  if (deleted == kRowsPerBatch) next_batch_.after(50ms, [this] { expire_history(); });
}

// Listing and deleting can both be slow, so only the choice between them is made on the loop.
void Housekeeping::expire_logs(Duration age) {
  const Duration before = os::wall_time() - age;
  worker_.run([this, before] {
    const auto old = std::make_shared<Logs>(find_old_logs(parts_.files.logs_folder(), before));
    const auto spare_if_needed = [this, before, old](size_t i) {
      auto& [id, path] = (*old)[i];
      const auto job = parts_.journal.recall(id);
      if (job && job->ended_at().value_or(before) >= before) path.clear();
    };
    const auto remove = [this, old] {
      worker_.run([old] {
        for (const auto& [id, path] : *old) {
          if (!path.empty()) ::unlink(path.c_str());
        }
        return nullptr;
      });
    };
    return [this, step = Slicer::counting(old->size(), spare_if_needed, remove)] {
      parts_.slicer.run(step);
    };
  });
}

}  // namespace gl::daemon
