#include "daemon/device_lock.h"

#include <sys/inotify.h>

#include "daemon/guest.h"
#include "daemon/log.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

constexpr const char* kTopic = "unlocked";  // "PATH": its FileAccess before the lock

Result<> restore(const std::string& path, const std::string& original) {
  const auto access = FileAccess::decode(original);
  return access && FileAccess::of_device(path) ? access->apply_to(path) : Result<>();
}

}  // namespace

Result<size_t> DeviceLock::restore_all(store::Store& store) {
  const auto originals = store.facts(kTopic);
  if (!originals) return pass_on(originals);
  store::Batch batch;
  Result<> outcome;
  for (const auto& [path, original] : *originals) {
    const auto restored = restore(path, original);
    if (restored) batch.facts[{kTopic, path}] = std::nullopt;
    if (outcome) outcome = restored;
  }
  if (auto saved = store.save(batch); !saved) return pass_on(saved);
  if (!outcome) return pass_on(outcome);
  return originals->size();
}

Result<> DeviceLock::load() {
  auto stored = ledger_.store().facts(kTopic);
  if (!stored) return pass_on(stored);
  originals_ = std::move(*stored);
  return {};
}

bool DeviceLock::is_on() const {
  const auto& gpus = monitor_.gpus();
  return config_.enforcement == Enforcement::kLock && ::geteuid() == 0 &&
         std::any_of(gpus.begin(), gpus.end(),
                     [](const Gpu& gpu) { return !gpu.lockable.empty(); });
}

std::map<std::string, DeviceLock::Holders> DeviceLock::holders_by_file() const {
  // A file that is no GPU's just now, as before the first reading, is closed too, unless a
  // running job names it.
  std::map<std::string, Holders> files;
  for (const auto& [path, original] : originals_) files[path];
  for (const Gpu& gpu : monitor_.gpus()) {
    for (const std::string& path : gpu.lockable) files[path];
  }
  for (const JobId id : ledger_.running()) {
    const LiveJob& job = ledger_.jobs().at(id);
    if (job.phase == Phase::kReleasing) continue;
    for (const GpuNames& held : job.gpus) {
      const Gpu* gpu = monitor_.find(held.uuid);
      // Its capability nodes are not known yet, so nothing may be closed.
      if (monitor_.gpus().empty() && held.uuid.starts_with("MIG-")) return {};
      for (const std::string& path : gpu != nullptr ? gpu->lockable : Strings{held.path}) {
        if (!files.contains(path)) continue;
        for (const std::string& guest : job.guests)
          files[path].groups.insert(Guest::decode(guest).group);
        if (job.kind != JobKind::kExternal) files[path].users.insert(job.uid);
      }
    }
  }
  return files;
}

Result<> DeviceLock::update() {
  const bool locking = config_.enforcement == Enforcement::kLock;
  const bool has_guests =
      std::any_of(ledger_.running().begin(), ledger_.running().end(),
                  [this](JobId id) { return !ledger_.jobs().at(id).guests.empty(); });
  if (::geteuid() != 0 || (!locking && !has_guests && originals_.empty())) return {};
  Result<> outcome;
  for (const auto& [path, holders] : holders_by_file()) {
    const bool wanted = locking || !holders.groups.empty();
    if (!wanted && !originals_.contains(path)) continue;
    const Result<> done = wanted ? enforce(path, FileAccess::only(holders.users, holders.groups))
                                 : restore(path, originals_[path]);
    if (outcome) outcome = done;
    if (wanted || !done) continue;
    originals_.erase(path);
    applied_.erase(path);
    ledger_.save_fact_later(kTopic, path, std::nullopt);
  }
  if (!outcome && (!last_error_ || last_error_->message != outcome.error().message))
    log("the lock: {}", outcome.error().message);
  last_error_ = outcome ? std::nullopt : std::optional(outcome.error());
  return outcome;
}

Result<> DeviceLock::enforce(const std::string& path, const FileAccess& wanted) {
  watch_folder(os::folder_of(path));
  const auto found = FileAccess::of_device(path);
  // The driver makes its files on demand.
  if (!found) return found.error().code == Code::kNotFound ? Result<>() : pass_on(found);

  if (!originals_.contains(path)) {
    ledger_.save_fact_later(kTopic, path, found->encode());
    if (auto stored = ledger_.flush(); !stored) return stored;
    originals_[path] = found->encode();
  }
  const auto applied = applied_.find(path);
  if (applied != applied_.end() && applied->second != *found && times_undone_++ % 100 == 0)
    log("{} was changed to {} by something else, and is locked again; see 'gpu-lease doctor'", path,
        found->acl);
  if (auto done = *found == wanted ? Result<>() : wanted.apply_to(path); !done) return done;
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
