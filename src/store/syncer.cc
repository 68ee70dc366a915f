#include "store/syncer.h"

#include "os/files.h"

namespace gl::store {

Syncer::Syncer(Database database, os::Fd log)
    : database_(std::move(database)), log_(std::move(log)), thread_([this] { work(); }) {}

Syncer::~Syncer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Syncer::sync_soon(Done done) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(done));
  }
  wake_.notify_one();
}

Result<> Syncer::sync_now() {
  if (::fdatasync(log_.get()) == 0) return {};
  return fail(Code::kStorage, "{}", os::error_text());
}

void Syncer::checkpoint_soon() {
  {
    const std::lock_guard lock(mutex_);
    checkpoint_wanted_ = true;
  }
  wake_.notify_one();
}

void Syncer::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    wake_.wait(lock, [this] { return stopping_ || checkpoint_wanted_ || !waiting_.empty(); });
    if (stopping_ && waiting_.empty()) return;
    const std::vector<Done> group = std::exchange(waiting_, {});
    const bool checkpoint = std::exchange(checkpoint_wanted_, false);
    lock.unlock();
    if (!group.empty()) {
      const Result<> synced = sync_now();
      for (const Done& done : group) done(synced);
    }
    // A failure leaves the log whole, and a later commit asks again.
    if (checkpoint) (void)database_.execute("PRAGMA wal_checkpoint(PASSIVE)");
    lock.lock();
  }
}

}  // namespace gl::store
