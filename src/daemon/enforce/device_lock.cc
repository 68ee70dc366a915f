#include "daemon/enforce/device_lock.h"

#include <sys/inotify.h>

#include "daemon/runtime/log.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

Result<> restore(const std::string& path, const FileAccess& original) {
  return access_of_device(path) ? set_access(path, original) : Result<>();
}

}  // namespace

Result<size_t> DeviceLock::restore_all(store::Store& store) {
  const auto originals = load_facts<FileAccess>(store);
  if (!originals) return pass_on(originals);
  store::Batch batch;
  Result<> outcome;
  for (const auto& [path, original] : *originals) {
    const auto restored = restore(path, original);
    if (restored) batch.facts[{FileAccess::kTopic, path}] = std::nullopt;
    if (outcome) outcome = restored;
  }
  if (auto saved = store.save(batch); !saved) return pass_on(saved);
  if (!outcome) return pass_on(outcome);
  return originals->size();
}

Result<> DeviceLock::load(store::Store& store) {
  auto stored = load_facts<FileAccess>(store);
  if (!stored) return pass_on(stored);
  originals_ = std::move(*stored);
  return {};
}

void DeviceLock::on_change(const JobChange& change) {
  if (change.kind == JobChange::kGranted || change.kind == JobChange::kReleasing ||
      change.kind == JobChange::kAccessChanged)
    (void)update();
}

bool DeviceLock::is_on() const {
  const auto& gpus = gpus_.gpus();
  return config_.enforcement == Enforcement::kLock && ::geteuid() == 0 &&
         std::any_of(gpus.begin(), gpus.end(),
                     [](const Gpu& gpu) { return !gpu.lockable.empty(); });
}

std::map<std::string, DeviceLock::Holders> DeviceLock::holders_by_file() const {
  // A file that was locked earlier stays closed even if no listed GPU has it, as before the first
  // reading. Only a running job that names the file opens it.
  std::map<std::string, Holders> files;
  for (const auto& [path, original] : originals_) files[path];
  for (const Gpu& gpu : gpus_.gpus()) {
    for (const std::string& path : gpu.lockable) files[path];
  }
  for (const auto& [id, job] : table_.leased()) {
    if (job->is<Releasing>()) continue;
    for (const GpuNames& held : job->attempt->gpus) {
      const Gpu* gpu = gpus_.find(held.uuid);
      // A MIG slice's device files are unknown before the first reading, so nothing may be closed.
      if (gpus_.gpus().empty() && held.uuid.starts_with("MIG-")) return {};
      for (const std::string& path : gpu != nullptr ? gpu->lockable : Strings{held.path}) {
        if (!files.contains(path)) continue;
        for (const ExternalTask& task : job->attempt->external_tasks)
          files[path].groups.insert(task.group);
        if (job->rules().is_ours) files[path].users.insert(job->uid);
      }
    }
  }
  return files;
}

Result<> DeviceLock::update() {
  const bool locking = config_.enforcement == Enforcement::kLock;
  const bool has_external_tasks =
      std::any_of(table_.leased().begin(), table_.leased().end(),
                  [](const auto& entry) { return !entry.second->attempt->external_tasks.empty(); });
  if (::geteuid() != 0 || (!locking && !has_external_tasks && originals_.empty())) return {};
  Result<> outcome;
  for (const auto& [path, holders] : holders_by_file()) {
    const bool wanted = locking || !holders.groups.empty();
    if (!wanted && !originals_.contains(path)) continue;
    const Result<> done = wanted ? enforce(path, access_for(holders.users, holders.groups))
                                 : restore(path, originals_[path]);
    if (outcome) outcome = done;
    if (wanted || !done) continue;
    originals_.erase(path);
    applied_.erase(path);
    journal_.erase_fact<FileAccess>(path);
  }
  if (!outcome && (!last_error_ || last_error_->message != outcome.error().message))
    log("the lock: {}", outcome.error().message);
  last_error_ = outcome ? std::nullopt : std::optional(outcome.error());
  return outcome;
}

Result<> DeviceLock::enforce(const std::string& path, const FileAccess& wanted) {
  watch_folder(os::folder_of(path));
  const auto found = access_of_device(path);
  // The driver makes its files on demand.
  if (!found) return found.error().code == Code::kNotFound ? Result<>() : pass_on(found);

  if (!originals_.contains(path)) {
    journal_.put_fact(path, *found);
    if (auto stored = journal_.write(); !stored) return stored;
    originals_[path] = *found;
  }
  const auto applied = applied_.find(path);
  if (applied != applied_.end() && applied->second != *found && times_undone_++ % 100 == 0)
    log("{} was changed to {} by something else, and is locked again; see 'gpu-lease doctor'", path,
        found->acl);
  if (auto done = *found == wanted ? Result<>() : set_access(path, wanted); !done) return done;
  applied_[path] = wanted;
  return {};
}

// nvidia-modprobe and desktop logins both open the files up again.
void DeviceLock::watch_folder(const std::string& path) {
  if (watched_.contains(path)) return;
  if (!changes_) {
    os::Fd notifier(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    if (!notifier) return;
    changes_ = FdWatch(loop_, std::move(notifier));
    await_changes();
  }
  if (::inotify_add_watch(changes_.fd().get(), path.c_str(), IN_ATTRIB | IN_CREATE) >= 0)
    watched_.insert(path);
}

void DeviceLock::await_changes() {
  changes_.once(FdWatch::kReadable, [this] {
    std::array<char, 4096> events;
    while (::read(changes_.fd().get(), events.data(), events.size()) > 0) {
    }
    (void)update();
    // Anyone can touch some file in /dev, and must not keep the daemon busy by that.
    recheck_.after(std::chrono::milliseconds(20), [this] { await_changes(); });
  });
}

}  // namespace gl::daemon
