#include <sys/inotify.h>

#include <array>

#include "cli/commands/commands.h"
#include "client/job_output.h"
#include "client/job_wait.h"
#include "os/clock.h"
#include "os/terminal.h"
#include "term/output.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;

/// Prints a file as it grows.
class Printer {
 public:
  /// Another user's output must not drive root's terminal.
  Printer(os::Fd file, bool foreign)
      : file_(std::move(file)), escape_(foreign && os::terminal_width(STDOUT_FILENO)) {}

  [[nodiscard]] const os::Fd& file() const { return file_; }

  /// False if standard output takes no more.
  bool catch_up() {
    struct stat status {};
    if (::fstat(file_.get(), &status) == 0 && status.st_size < ::lseek(file_.get(), 0, SEEK_CUR)) {
      say("the log was cut at its size cap; going on from its end");
      ::lseek(file_.get(), 0, SEEK_END);
    }
    std::array<char, 65536> buffer;
    for (ssize_t got = 0; (got = ::read(file_.get(), buffer.data(), buffer.size())) > 0;) {
      const std::string_view text(buffer.data(), got);
      if (print(escape_ ? escaped(text) : text) != 0) return false;
    }
    return true;
  }

 private:
  static std::string escaped(std::string_view text) {
    std::string shown;
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
         text.remove_prefix(end + 1)) {
      shown += printable(text.substr(0, end)) + "\n";
    }
    return shown + printable(text);
  }

  os::Fd file_;
  bool escape_;
};

Result<os::Fd> open_stream(const protocol::JobView& job, bool errors) {
  if (job.tasks && job.first_task)
    return fail(Code::kUsage, "{} is a sweep; name one of its tasks, jobs {} to {}", job.id,
                job.id + 1, job.id + *job.tasks);
  const auto& path = errors ? job.stderr_path : job.stdout_path;
  if (!path)
    return fail(Code::kUsage, "job {} was not submitted, so its output went to whoever ran it",
                job.id);
  return open_job_output(job, *path);
}

Result<> follow(const EndpointOptions& endpoint, JobId id, bool errors) {
  const auto started = JobWait(endpoint, {id, true}).await();
  if (!started) return pass_on(started);
  const protocol::JobView job = started->value_or(protocol::JobView{});
  JobWait end(endpoint, {id});
  const os::Fd changes(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  std::optional<Printer> printer;
  for (bool ended = job.ended_at.has_value();;) {
    if (!printer) {
      // An --output file is made by the job, a moment after it starts.
      auto file = open_stream(job, errors);
      if (!file && (ended || file.error().code != Code::kNotFound)) return pass_on(file);
      if (file) printer.emplace(std::move(*file), job.uid != ::geteuid());
      if (printer)
        ::inotify_add_watch(
            changes.get(), formatted("/proc/self/fd/{}", printer->file().get()).c_str(), IN_MODIFY);
    }
    os::read_all(changes.get());
    if ((printer && !printer->catch_up()) || ended) return {};
    // The deadline is for file systems that give no events.
    const auto last = end.await(os::monotonic_time() + (printer ? 1s : 20ms), changes.get());
    if (!last) return pass_on(last);
    ended = last->has_value();
  }
}

Result<> print_logs(const EndpointOptions& endpoint, JobId id, bool errors, bool following) {
  const auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{id});
  if (!job) return pass_on(job);
  auto file = open_stream(*job, errors);
  const bool not_yet = !file && file.error().code == Code::kNotFound && !job->ended_at;
  if (!file && !not_yet) return pass_on(file);
  if (job->state == JobState::kQueued) say(formatted("job {} is queued: {}", id, job->reason));
  if (following) return follow(endpoint, id, errors);
  if (file) Printer(std::move(*file), job->uid != ::geteuid()).catch_up();
  return {};
}

}  // namespace

int logs_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool following = false;
  bool errors = false;
  Strings ids;
  const Syntax syntax{.command = "logs",
                      .synopsis = "[OPTIONS] ID",
                      .about = "Print the output of a background job.",
                      .examples = "logs 12\nlogs 12 -f\nlogs 12 --stderr",
                      .options = endpoint.after(
                          {{"--follow,-f", "", "Go on printing until the job ends", &following},
                           {"--stderr", "", "Its errors, in place of its output", &errors}}),
                      .operands = &ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto id = parse_one_job_id(ids);
  const auto printed = id ? print_logs(endpoint, *id, errors, following) : pass_on(id);
  return printed ? 0 : report(printed.error());
}

}  // namespace gl::cli
