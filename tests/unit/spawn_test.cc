#include "os/spawn.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "os/capture.h"
#include "os/close_from.h"
#include "os/files.h"
#include "os/signal_names.h"
#include "support.h"

namespace gl::os {
namespace {

std::string output_of(const Strings& command) {
  const auto captured = capture(command, {}, "", std::chrono::seconds(30));
  return captured ? captured->output : captured.error().message;
}

TEST(Spawn, PassesOnNoDescriptorButThoseNamed) {
  const Fd inheritable(::fcntl(open_file("/dev/null", O_RDONLY).get(), F_DUPFD, 100));
  ASSERT_TRUE(inheritable);
  EXPECT_EQ(output_of({"/bin/ls", "/proc/self/fd"}), "0\n1\n2\n3\n");  // 3 is the listing's own.
}

TEST(Spawn, GivesDefaultSignalsAndLeavesTheCallersAlone) {
  sigset_t blocked;
  sigset_t before;
  ::sigemptyset(&blocked);
  ::sigaddset(&blocked, SIGUSR1);
  ::pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const auto handler = ::signal(SIGUSR2, SIG_IGN);
  EXPECT_EQ(output_of({"/bin/grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"}),
            "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
  EXPECT_EQ(::signal(SIGUSR2, handler), SIG_IGN);
  ::pthread_sigmask(SIG_SETMASK, &before, &blocked);
  EXPECT_TRUE(::sigismember(&blocked, SIGUSR1));
  EXPECT_FALSE(::sigismember(&blocked, SIGTERM));
}

TEST(Spawn, StartsASessionOfItsOwn) {
  const Strings ids = split(output_of({"/bin/cat", "/proc/self/stat"}), " ");
  ASSERT_GT(ids.size(), 5);
  EXPECT_EQ(ids[5], ids[0]);
}

TEST(Spawn, SaysWhyAProgramCannotStartAndLeavesNoZombie) {
  EXPECT_EQ(output_of({"/no/such"}), "cannot start /no/such: No such file or directory");
  EXPECT_LE(::waitpid(-1, nullptr, WNOHANG), 0);
}

TEST(CloseFrom, WorksWithoutCloseRange) {
  const int child = ::fork();
  if (child == 0) {
    // More than one read of the folder returns.
    constexpr int kFirst = 10;
    constexpr int kEnd = 600;
    const Fd null = open_file("/dev/null", O_RDONLY);
    for (int number = kFirst - 1; number < kEnd; ++number) ::dup2(null.get(), number);
    bool right = close_listed_from(kFirst);
    for (int number = kFirst - 1; number < kEnd; ++number)
      right = right && (::fcntl(number, F_GETFD) >= 0) == (number < kFirst);
    ::_exit(right ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(SignalName, IsTheOneThatGlibcGives) {
  for (int number = -1; number <= NSIG; ++number) {
    const char* expected = ::sigabbrev_np(number);
    EXPECT_EQ(signal_name(number).value_or("none"), expected ? expected : "none") << number;
  }
}

}  // namespace
}  // namespace gl::os
