#include "daemon/device_lock.h"

#include <sys/inotify.h>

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

Result<> DeviceLock::restore_all(store::Store& store) {
  const auto originals = store.facts(kTopic);
  if (!originals) return pass_on(originals);
  store::Batch batch;
  for (const auto& [path, original] : *originals) {
    if (auto restored = restore(path, original); !restored) return restored;
    batch.facts[{kTopic, path}] = std::nullopt;
  }
  return store.save(batch);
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

Result<> DeviceLock::update() {
  const bool wanted = config_.enforcement == Enforcement::kLock && ::geteuid() == 0;
  if (!wanted && originals_.empty()) return {};
  // A file that is no card's just now, as before the first reading, is closed too, unless a
  // running job names it.
  std::map<std::string, std::set<UserId>> users;
  for (const auto& [path, original] : originals_) users[path];
  for (const Gpu& gpu : monitor_.gpus()) {
    for (const std::string& path : gpu.lockable) users[path];
  }
  for (const JobId id : ledger_.running()) {
    const LiveJob& job = ledger_.jobs().at(id);
    if (job.phase == Phase::kReleasing) continue;
    for (const GpuNames& held : job.gpus) {
      const Gpu* gpu = monitor_.find(held.uuid);
      // Its capability nodes are not known yet.
      if (wanted && monitor_.gpus().empty() && held.uuid.starts_with("MIG-")) return {};
      for (const std::string& path : gpu != nullptr ? gpu->lockable : Strings{held.path}) {
        if (users.contains(path)) users[path].insert(job.uid);
      }
    }
  }

  Result<> outcome;
  for (const auto& [path, allowed] : users) {
    if (!wanted && !originals_.contains(path)) continue;
    const Result<> done = wanted ? enforce(path, allowed) : restore(path, originals_[path]);
    if (outcome) outcome = done;
    if (wanted || !done) continue;
    originals_.erase(path);
    applied_.erase(path);
    ledger_.save_fact_later(kTopic, path, std::nullopt);
  }
  if (!outcome && (!trouble_ || trouble_->message != outcome.error().message))
    log("the lock: {}", outcome.error().message);
  trouble_ = outcome ? std::nullopt : std::optional(outcome.error());
  return outcome;
}

Result<> DeviceLock::enforce(const std::string& path, const std::set<UserId>& users) {
  watch_folder(os::folder_of(path));
  const auto found = FileAccess::of_device(path);
  // The driver makes its files on demand.
  if (!found) return found.error().code == Code::kNotFound ? Result<>() : pass_on(found);
  const FileAccess wanted = FileAccess::only(users);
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
    changes_ = Watch(loop_, std::move(notifier));
    await_changes();
  }
  if (::inotify_add_watch(changes_.fd().get(), path.c_str(), IN_ATTRIB | IN_CREATE) >= 0)
    watched_.insert(path);
}

void DeviceLock::await_changes() {
  changes_.once(Watch::kReadable, [this] {
    std::array<char, 4096> events;
    while (::read(changes_.fd().get(), events.data(), events.size()) > 0) {
    }
    (void)update();
    // Anyone can touch some file in /dev, and must not keep the daemon busy by that.
    recheck_.after(std::chrono::milliseconds(20), [this] { await_changes(); });
  });
}

}  // namespace gl::daemon
