// A job for the hand-off benchmark: appends when it began and when it is about to end, on the
// monotonic clock, to a file. Usage: bench-stamp FILE MILLISECONDS [GATE]
// With GATE, it first waits until that lock file is released.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace {

long long now_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

}  // namespace

int main(int argc, char** argv) {
  const long long began = now_ns();
  if (argc < 3) return 2;
  const int record = ::open(argv[1], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (argc > 3) ::flock(::open(argv[3], O_RDONLY | O_CLOEXEC), LOCK_SH);
  const timespec pause{0, std::strtol(argv[2], nullptr, 10) * 1'000'000};
  ::nanosleep(&pause, nullptr);
  return ::dprintf(record, "%lld %lld\n", began, now_ns()) > 0 ? 0 : 1;
}
