// A job for the fault campaign, which keeps its own record of when it has which GPUs.
// Usage: campaign-job FOLDER TAG MANNER MILLISECONDS

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "os/files.h"
#include "os/process.h"

namespace gl {
namespace {

constexpr int kGpus = 16;

std::string variable(const char* name) { return os::environment_value(name).value_or("1"); }

class Holder {
 public:
  Holder(const std::string& folder, std::string tag)
      : record_(os::open_file(folder + "/record", O_WRONLY | O_APPEND)), tag_(std::move(tag)) {
    note("begins");
    // A process that is killed cannot note its end, but the kernel drops its locks just then.
    for (const std::string& uuid : split(variable("GPU_LEASE_UUIDS"), ",")) {
      locks_.push_back(os::open_file(formatted("{}/{}", folder, uuid), O_RDONLY));
      if (::flock(locks_.back().get(), LOCK_EX | LOCK_NB) != 0) note("clashes");
    }
    for (const std::string& path : split(variable("GPU_LEASE_PATHS"), ",")) {
      if (path.starts_with(folder) && ::access(path.c_str(), R_OK | W_OK) != 0) note("shut-out");
    }
    // No driver is behind these files, so an open that is allowed gives ENXIO.
    const Strings own = split(variable("GPU_LEASE_PATHS"), ",");
    for (int minor = 0; minor < kGpus; ++minor) {
      const std::string path = formatted("{}/nvidia{}", folder, minor);
      if (std::count(own.begin(), own.end(), path) == 0 && !os::open_file(path, O_RDONLY) &&
          errno == ENXIO)
        note("trespasses");
    }
  }

  void note(std::string_view what) const {
    os::write_all(
        record_.get(),
        formatted("{} {} {} {} {} {} {}\n", what, tag_, supervisor_, variable("GPU_LEASE_ATTEMPT"),
                  variable("GPU_LEASE_JOB_ID"), variable("GPU_LEASE_UUIDS"),
                  std::chrono::steady_clock::now().time_since_epoch().count()));
  }

 private:
  os::Fd record_;
  std::string tag_;
  int supervisor_ = ::getppid();
  std::vector<os::Fd> locks_;
};

int run(const Strings& arguments) {
  sigset_t endings;
  ::sigemptyset(&endings);
  for (const int signal : {SIGTERM, SIGINT}) ::sigaddset(&endings, signal);
  ::sigprocmask(SIG_BLOCK, &endings, nullptr);

  const Holder holder(arguments.at(0), arguments.at(1));
  const std::string& output_options = arguments.at(2);
  const int status = output_options == "fails" || output_options == "orphans" ? 3 : 0;
  if (output_options == "detaches" || output_options == "orphans") {
    if (::fork() != 0) return status;
    ::setsid();
  }
  if (output_options == "ignores") ::sigemptyset(&endings);
  const int ms = to_integer<int>(arguments.at(3)).value_or(0);
  const timespec length{ms / 1000, ms % 1000 * 1'000'000L};
  const bool stopped = ::sigtimedwait(&endings, nullptr, &length) > 0;
  if (stopped) std::this_thread::sleep_for(std::chrono::milliseconds(20));  // As for a checkpoint.
  holder.note(stopped ? "stops" : "ends");
  return stopped ? 4 : status;
}

}  // namespace
}  // namespace gl

int main(int argc, char** argv) { return gl::run(gl::Strings(argv + 1, argv + argc)); }
