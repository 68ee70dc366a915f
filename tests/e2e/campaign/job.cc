// A job for the fault campaign, which keeps its own record of when it has which GPUs and
// processors.
// Usage: campaign-job FOLDER TAG MANNER MILLISECONDS[,MILLISECONDS...]
// Each length is that of one attempt, and the last is also that of any further attempts.

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <thread>

#include "os/files.h"
#include "os/host_use.h"
#include "os/process.h"

namespace gl {
namespace {

constexpr int kGpus = 16;

std::string variable(const char* name) { return os::environment_value(name).value_or(""); }

Strings list_variable(const char* name) { return split(variable(name), ","); }

size_t attempt() { return os::environment_number<size_t>("GPU_LEASE_ATTEMPT").value_or(1); }

Strings booked_processors() {
  Strings names;
  if (variable("GPU_LEASE_CPUS").empty()) return names;
  for (const int core : os::affinity_of(0)) names.push_back(formatted("cpu{}", core));
  return names;
}

int64_t seconds_left() {
  return os::environment_number<int64_t>("GPU_LEASE_DEADLINE").value_or(0) - std::time(nullptr);
}

std::string as_field(const Strings& names) { return names.empty() ? "-" : join(names, ","); }

class Holder {
 public:
  Holder(const std::string& folder, std::string tag)
      : record_(os::open_file(folder + "/record", O_WRONLY | O_APPEND)), tag_(std::move(tag)) {
    note("begins");
    // A process that is killed cannot note its end, but the kernel drops its locks just then.
    for (const std::string& uuid : uuids_) lock(formatted("{}/{}", folder, uuid));
    for (const std::string& processor : processors_) lock(formatted("{}/{}", folder, processor));
    const Strings own = list_variable("GPU_LEASE_PATHS");
    for (const std::string& path : own) {
      if (path.starts_with(folder) && ::access(path.c_str(), R_OK | W_OK) != 0) note("shut-out");
    }
    // No driver is behind these files, so an open that is allowed gives ENXIO.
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
        formatted("{} {} {} {} {} {} {} {} {}\n", what, tag_, supervisor_, attempt(),
                  variable("GPU_LEASE_JOB_ID"), as_field(uuids_), as_field(processors_),
                  seconds_left(), std::chrono::steady_clock::now().time_since_epoch().count()));
  }

 private:
  void lock(const std::string& path) {
    locks_.push_back(os::open_file(path, O_RDONLY));
    if (::flock(locks_.back().get(), LOCK_EX | LOCK_NB) != 0) note("clashes");
  }

  os::Fd record_;
  std::string tag_;
  int supervisor_ = ::getppid();
  Strings uuids_ = list_variable("GPU_LEASE_UUIDS");
  Strings processors_ = booked_processors();
  std::vector<os::Fd> locks_;
};

int run(const Strings& arguments) {
  sigset_t endings;
  ::sigemptyset(&endings);
  for (const int signal : {SIGTERM, SIGINT}) ::sigaddset(&endings, signal);
  ::sigprocmask(SIG_BLOCK, &endings, nullptr);

  const Holder holder(arguments.at(0), arguments.at(1));
  const std::string& manner = arguments.at(2);
  const int status = manner == "fails" || manner == "orphans" ? 3 : 0;
  if (manner == "detaches" || manner == "orphans") {
    if (::fork() != 0) return status;
    ::setsid();
  }
  if (manner == "ignores") ::sigemptyset(&endings);
  const Strings lengths = split(arguments.at(3), ",");
  const int ms = to_integer<int>(lengths.at(std::min(attempt(), lengths.size()) - 1)).value_or(0);
  const timespec length{ms / 1000, ms % 1000 * 1'000'000L};
  const bool stopped = ::sigtimedwait(&endings, nullptr, &length) > 0;
  if (stopped) std::this_thread::sleep_for(std::chrono::milliseconds(20));  // As for a checkpoint.
  holder.note(stopped ? "stops" : "ends");
  return stopped ? 4 : status;
}

}  // namespace
}  // namespace gl

int main(int argc, char** argv) { return gl::run(gl::Strings(argv + 1, argv + argc)); }
