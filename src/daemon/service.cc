#include "daemon/service.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>

#include "base/version.h"
#include "daemon/daemon.h"
#include "daemon/runtime/config_file.h"
#include "daemon/runtime/log.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/host_use.h"
#include "os/process_tree.h"
#include "os/service_manager.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// Readies the process, before any thread starts. Returns the descriptor of its signals.
os::Fd prepare_process() {
  ::umask(022);
  if (::chdir("/") != 0) log("cannot leave the working directory: {}", os::error_text());
  os::clear_own_mark();
  // When memory runs out, a job is to die and not this. Only root is allowed to ask for that.
  os::set_oom_score_adj(::getpid(), -999);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);

  (void)::signal(SIGPIPE, SIG_IGN);
  (void)::signal(SIGXFSZ, SIG_IGN);
  (void)::signal(SIGCHLD, SIG_DFL);
  sigset_t handled;
  ::sigemptyset(&handled);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&handled, signal);
  ::sigprocmask(SIG_BLOCK, &handled, nullptr);
  return os::Fd(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
}

Result<std::unique_ptr<store::SqliteStore>> open_store(const Instance& instance) {
  return store::SqliteStore::open(instance.database_path(), os::boot_id(),
                                  {os::wall_time(), os::monotonic_time()});
}

class Service {
 public:
  explicit Service(const ServiceOptions& options)
      : options_(options), signals_(loop_, prepare_process()), idle_(loop_), reader_(loop_, 1) {}

  [[noreturn]] void run() {
    if (const auto started = start(); !started) fail_to_start(started.error());
    loop_.run();
    close();
    log("stopped");
    leave(0);
  }

 private:
  Result<Config> read_config(Strings& remarks) const {
    const bool for_machine = protocol::is_machine_socket(options_.socket);
    auto file = options_.config;
    if (!file && for_machine && os::exists(protocol::kMachineConfig))
      file = protocol::kMachineConfig;
    auto config = file ? load_config(*file, remarks) : Config{};
    if (config && config->logs_link.empty() && for_machine) config->logs_link = kMachineLogsLink;
    if (config && !file && daemon_)
      remarks.emplace_back(
          "the daemon was started with no configuration file, so the defaults stay");
    return config;
  }

  void reload(std::function<void(const Result<Strings>&)> done) {
    reader_.run([this, done = std::move(done)] {
      Strings remarks;
      auto config = read_config(remarks);
      return [this, done, remarks, config = std::move(config)]() mutable {
        if (!config) {
          const auto refusal =
              fail(Code::kUsage, "the old configuration stays in force, as the new one is bad: {}",
                   config.error().message);
          log("{}", refusal.value().message);
          return done(refusal);
        }
        for (std::string& remark : daemon_->reconfigure(std::move(*config)))
          remarks.push_back(std::move(remark));
        log("the configuration is reloaded");
        for (const std::string& remark : remarks) log("{}", remark);
        done(remarks);
      };
    });
  }

  Result<> start() {
    Strings remarks;
    auto config = read_config(remarks);
    if (!config) return pass_on(config);
    for (const std::string& remark : remarks) log("{}", remark);
    auto instance = Instance::claim(options_.socket, options_.state_dir);
    if (!instance) return pass_on(instance);
    instance_ = std::move(*instance);
    auto store = open_store(instance_);
    if (!store) return pass_on(store);

    const Daemon::Hooks hooks{.on_reading = [this] { on_early_reading(); },
                              .on_request = [this] { last_busy_ = os::monotonic_time(); },
                              .reload = [this](auto done) { reload(std::move(done)); }};
    daemon_ = std::make_unique<Daemon>(loop_, std::move(*config), std::move(*store), instance_,
                                       options_.socket, options_.simulate, hooks);
    signals_.once(FdWatch::kReadable, [this] { on_signal(); });
    const auto started = daemon_->start();
    if (started) return {};
    // Nothing is written to a database that could not be read.
    daemon_.reset();
    return fail(Code::kStorage, "cannot use the state folder {}: {}", instance_.state_dir(),
                started.error().message);
  }

  /// It listens once it knows its GPUs, or knows that the driver is slow to tell them.
  void on_early_reading() {
    const auto& last_error = daemon_->monitor().last_error();
    if (!daemon_->is_serving()) {
      // Jobs that are still active need their daemon, GPUs or not.
      if (last_error && is_hopeless(*last_error) && daemon_->active_jobs() == 0)
        fail_to_start(*last_error);
      if (const auto listening = listen(); !listening) fail_to_start(listening.error());
    }
    if (last_error && !daemon_->monitor().is_starting()) say_ready();
    const auto& gpus = daemon_->monitor().gpus();
    if (last_error || gpus.empty() || std::exchange(described_, true)) return;
    const std::string& limitation = daemon_->cgroups().limitation();
    log("{}; {}", counted(gpus.size(), options_.simulate ? "simulated GPU" : "GPU"),
        daemon_->cgroups().can_fence(gpus)
            ? "the fence is on"
            : "no fence, as " + (limitation.empty() ? "they have no device files" : limitation));
    say_ready();
  }

  /// A machine's daemon waits for a driver that has yet to load; a person at a prompt does not.
  [[nodiscard]] bool is_hopeless(const Error& last_error) const {
    if (os::is_service() && !options_.personal && last_error.code == Code::kNoGpu) return false;
    return last_error.code != Code::kDriver ||
           (options_.personal && !daemon_->monitor().is_starting());
  }

  Result<> listen() {
    auto listener = os::listen_at(options_.socket);
    if (!listener) return pass_on(listener);
    daemon_->serve(std::move(*listener));
    log("gpu-lease {} is listening at {}, with {} recovered", product_version(), options_.socket,
        counted(daemon_->active_jobs(), "job"));
    if (options_.personal) {
      exit_when_idle();
    } else {
      os::notify_ready();
    }
    return {};
  }

  void say_ready() {
    if (!options_.personal || std::exchange(said_ready_, true)) return;
    os::write_all(STDOUT_FILENO, "ready");
    ::dup2(os::open_file("/dev/null", O_WRONLY).get(), STDOUT_FILENO);
  }

  void exit_when_idle() {
    const Duration now = os::monotonic_time();
    const Duration allowed = daemon_->config().personal_idle_exit;
    if (!daemon_->is_idle()) last_busy_ = now;
    if (now - last_busy_ >= allowed) return loop_.stop();
    idle_.after(std::max<Duration>(allowed / 10, 10ms), [this] { exit_when_idle(); });
  }

  void on_signal() {
    signalfd_siginfo info{};
    const bool got = ::read(signals_.fd().get(), &info, sizeof info) == sizeof info;
    if (got && info.ssi_signo != SIGHUP) return loop_.stop();
    if (got) reload([](const Result<Strings>& /*logged*/) {});
    signals_.once(FdWatch::kReadable, [this] { on_signal(); });
  }

  void close() {
    if (!daemon_) return;
    if (daemon_->is_serving()) ::unlink(options_.socket.c_str());
    daemon_->close();
  }

  [[noreturn]] void fail_to_start(Error error) {
    close();
    if (error.code == Code::kNoGpu || error.code == Code::kDriver) {
      error = {Code::kNoGpu,
               formatted("no GPU found: {}; install the driver, or try it on simulated GPUs by "
                         "adding --simulate 4 or setting GPU_LEASE_SIMULATE=4",
                         error.message)};
    }
    flush_log();
    if (options_.personal) {
      os::write_all(STDOUT_FILENO, formatted("{} {}", name_of(error.code), error.message));
    }
    os::write_all(STDERR_FILENO, formatted("gpu-lease: {}\n", printable(error.message)));
    leave(error.code == Code::kUsage ? exit_status_for(error.code) : kExitOwnFailure);
  }

  /// Without destructors, which would wait for any thread that is stuck in a user look-up.
  [[noreturn]] static void leave(int status) {
    flush_log();
    ::_exit(status);
  }

  const ServiceOptions& options_;
  Loop loop_;
  FdWatch signals_;
  Timer idle_;
  Workers reader_;  ///< Looking up the users in a configuration can stall.
  Instance instance_;
  std::unique_ptr<Daemon> daemon_;

  Duration last_busy_ = os::monotonic_time();
  bool described_ = false;
  bool said_ready_ = false;
};

}  // namespace

void run_service(const ServiceOptions& options) { Service(options).run(); }

Result<size_t> unlock_devices(const ServiceOptions& options) {
  if (!os::exists(options.state_dir)) return 0;
  const auto instance = Instance::claim(options.socket, options.state_dir);
  if (!instance) return pass_on(instance);
  const auto store = open_store(*instance);
  if (!store) return pass_on(store);
  return DeviceLock::restore_all(**store);
}

}  // namespace gl::daemon
