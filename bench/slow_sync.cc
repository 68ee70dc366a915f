// Preloaded into the daemon, this makes each sync take 200 ms, as on a busy spinning disk.

#include <sys/syscall.h>
#include <unistd.h>

namespace {

int sync_slowly(long call, int file) {
  ::usleep(200'000);
  return static_cast<int>(::syscall(call, file));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" {
[[gnu::visibility("default")]] int fsync(int file) { return sync_slowly(SYS_fsync, file); }
[[gnu::visibility("default")]] int fdatasync(int file) { return sync_slowly(SYS_fdatasync, file); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
