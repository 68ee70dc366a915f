#include <sys/inotify.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "client/job_output.h"
#include "client/job_wait.h"
#include "client/log_reader.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/terminal.h"
#include "term/output.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;
using protocol::JobView;

struct LogOptions {
  EndpointOptions endpoint;
  bool follow = false;
  bool output = false;
  bool errors = false;
  std::optional<size_t> tail;
};

/// One of a job's files, and where it is printed.
struct Stream {
  std::optional<std::string> JobView::*path = nullptr;
  int destination = STDOUT_FILENO;
  std::optional<LogReader> reader;
};

struct Source {
  JobView job;
  std::vector<Stream> streams;
};

/// Another user's output must not drive root's terminal.
std::string escaped(std::string_view text) {
  std::string shown;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1))
    shown += printable(text.substr(0, end)) + "\n";
  return shown + printable(text);
}

class LogPrinter {
 public:
  LogPrinter(LogOptions options, bool with_headings)
      : options_(std::move(options)), with_headings_(with_headings) {}

  Result<> add(JobId id) {
    auto job = look_up(id);
    if (!job) return pass_on(job);
    if (job->tasks && job->first_task) {
      return fail(
          Code::kUsage,
          "{0} is a sweep; name some of its tasks, jobs {1} to {2}, or see which failed with "
          "'{3} show {0}'",
          id, id + 1, id + *job->tasks, program_name());
    }
    if (!job->stdout_path)
      return fail(Code::kUsage, "job {} was not submitted, so its output went to whoever ran it",
                  id);
    Source source{std::move(*job)};
    if (options_.output || !options_.errors) source.streams.push_back({&JobView::stdout_path});
    // With --stderr alone, the errors go to standard output, so that they can be piped.
    if (options_.errors || !options_.output)
      source.streams.push_back(
          {&JobView::stderr_path, source.streams.empty() ? STDOUT_FILENO : STDERR_FILENO});
    if (auto opened = open_streams(source); !opened) return opened;
    if (source.job.state == JobState::kQueued)
      say(formatted("job {} is queued: {}", id, source.job.reason));
    print_news(source);
    if (options_.follow) {
      sources_.push_back(std::move(source));
    } else if (source.job.ended_at && !source.job.started_at && source.streams.size() > 1) {
      say("job " + end_of(source.job));
    }
    return {};
  }

  /// Waits for one job after another, and prints the output of them all meanwhile.
  Result<> follow() {
    is_following_ = true;
    while (!sources_.empty() && is_writable_) {
      if (auto awaited = await_first(); !awaited) return awaited;
      if (!sources_.front().job.ended_at || !is_writable_) continue;
      if (is_mid_line_ && (last_destination_ == STDERR_FILENO || os::terminal_width(STDERR_FILENO)))
        os::write_all(STDERR_FILENO, "\n");
      is_mid_line_ = false;
      say("job " + end_of(sources_.front().job));
      sources_.erase(sources_.begin());
    }
    return {};
  }

 private:
  [[nodiscard]] Result<JobView> look_up(JobId id) const {
    return ask_daemon<JobView>(options_.endpoint, protocol::ShowRequest{id, true});
  }

  /// Until the first job has started or, if it had, until it has ended.
  Result<> await_first() {
    JobView& first = sources_.front().job;
    JobWait wait(options_.endpoint, {first.id, !first.started_at});
    for (bool has_news = first.ended_at.has_value();;) {
      os::read_all(changes_.get());
      bool lacks_file = false;
      for (Source& source : sources_) {
        if (auto opened = open_streams(source); !opened) return opened;
        lacks_file = lacks_file || (source.job.started_at && !source.streams.front().reader);
        print_news(source);
      }
      if (has_news || !is_writable_) return {};
      // The deadline is for file systems that give no events.
      auto job = wait.await(os::monotonic_time() + (std::exchange(has_more_, false) ? 0ms
                                                    : lacks_file                    ? 20ms
                                                                                    : 1s),
                            changes_.get());
      if (!job) return pass_on(job);
      if (auto& news = *job) {
        news->log_cap = first.log_cap;
        first = std::move(*news);
        has_news = true;
      }
      look_for_starts();
    }
  }

  /// Where a job writes is known only once it has started.
  void look_for_starts() {
    if (os::monotonic_time() < look_due_) return;
    for (size_t i = 1; i < sources_.size(); ++i) {
      JobView& job = sources_[i].job;
      if (!job.started_at && !job.ended_at) job = look_up(job.id).value_or(job);
    }
    look_due_ = os::monotonic_time() + 1s;
  }

  Result<> open_streams(Source& source) {
    const JobView& job = source.job;
    // Until a job with --output has started, its paths are those of logs that it will not use.
    if (!job.log_cap && !job.started_at && job.uid == ::geteuid()) return {};
    for (Stream& stream : source.streams) {
      const bool is_repeat =
          &stream != &source.streams.front() && job.stdout_path == job.stderr_path;
      if (stream.reader || is_repeat) continue;
      auto file = open_job_output(job, (job.*stream.path).value_or(""));
      const bool may_come = !job.ended_at || !job.started_at;
      if (!file && file.error().code == Code::kNotFound && may_come) continue;
      if (!file) return pass_on(file);
      if (options_.follow)
        ::inotify_add_watch(changes_.get(), formatted("/proc/self/fd/{}", file->get()).c_str(),
                            IN_MODIFY);
      LogReader& reader =
          stream.reader.emplace(std::move(*file), job.log_cap.value_or(0), options_.follow);
      if (options_.tail && !is_following_) reader.skip_to_last(*options_.tail);
    }
    return {};
  }

  void print_news(Source& source) {
    for (Stream& stream : source.streams) {
      const int out = stream.destination;
      const bool escapes = source.job.uid != ::geteuid() && os::terminal_width(out);
      // A job that floods one stream must not hide the other.
      const size_t most = is_following_ && !source.job.ended_at ? 64 : SIZE_MAX;
      for (size_t pieces = 0; stream.reader && is_writable_ && pieces < most; ++pieces) {
        has_more_ = has_more_ || pieces + 1 == most;
        const std::string text = stream.reader->next();
        if (text.empty()) break;
        if (with_headings_ && std::exchange(last_printed_, source.job.id) != source.job.id)
          print(formatted("{}==> job {} <==\n", is_mid_line_ ? "\n" : "", source.job.id));
        const std::string shown = escapes ? escaped(text) : text;
        is_writable_ = out == STDOUT_FILENO ? print(shown) == 0 : os::write_all(out, shown);
        is_mid_line_ = text.back() != '\n';
        last_destination_ = out;
      }
    }
  }

  LogOptions options_;
  bool with_headings_;
  os::Fd changes_{::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
  std::vector<Source> sources_;
  Duration look_due_{};
  JobId last_printed_ = 0;
  int last_destination_ = STDOUT_FILENO;
  bool is_following_ = false;
  bool has_more_ = false;
  bool is_mid_line_ = false;
  bool is_writable_ = true;
};

/// The caller's latest background job, or their agent's. Of a sweep, the latest task to start.
Result<std::vector<JobId>> latest_job(const EndpointOptions& endpoint) {
  const std::string agent = os::own_agent();
  const protocol::JobSelection own{.mine = true, .agent = agent};
  std::vector<JobView> jobs;
  for (const bool folded : {true, false}) {
    const auto active = ask_daemon<protocol::Overview>(
        endpoint,
        protocol::OverviewRequest{.most_queued = folded ? 200 : 1, .only = own, .folded = folded});
    if (!active) return pass_on(active);
    jobs.insert(jobs.end(), active->jobs.begin(), active->jobs.end());
  }
  const protocol::HistoryRequest ended{
      .mine = true, .limit = 200, .agent = agent, .submitted = true};
  for (JobView& job :
       ask_daemon<protocol::History>(endpoint, ended).value_or(protocol::History()).jobs)
    jobs.push_back(std::move(job));
  std::erase_if(jobs, [](const JobView& job) { return job.kind != JobKind::kBackground; });
  const auto rank = [](const JobView& job) {
    return std::tuple(job.sweep.value_or(job.id), job.started_at, -job.id);
  };
  const auto latest = std::max_element(
      jobs.begin(), jobs.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  if (latest == jobs.end())
    return fail(Code::kUsage,
                "no job id was given, and you have submitted no job; '{} status' lists others'",
                program_name());
  if (os::terminal_width(STDERR_FILENO))
    say(formatted("job {}: {}", latest->id, shorten(printable(latest->shown_command()), 60)));
  return std::vector{latest->id};
}

}  // namespace

int logs_command(const Strings& arguments) {
  LogOptions options;
  OptionalText tail;
  Strings operands;
  const Syntax syntax{
      .command = "logs",
      .synopsis = "[OPTIONS] [ID...]",
      .about =
          "Print the output of background jobs on standard output, and their errors on standard\n"
          "error. With no id, it is your latest job.",
      .examples = "logs\nlogs 12 -f\nlogs 12 13 --tail 20\nlogs 12 --stderr | grep Error",
      .options = options.endpoint.after(
          {{"--follow,-f", "", "Go on printing until the job ends, and say how it did",
            &options.follow},
           {"--tail,-n", "N", "Only the last N lines of each stream", &tail},
           {"--stdout", "", "Its output alone", &options.output},
           {"--stderr", "", "Its errors alone, on standard output", &options.errors}}),
      .operands = &operands};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto lines = number_flag("--tail", tail, 0, 0);
  if (!lines) return report(lines.error());
  if (tail) options.tail = *lines;
  const auto ids = operands.empty() ? latest_job(options.endpoint) : parse_job_ids(operands);
  if (!ids) return report(ids.error());
  LogPrinter printer(options, ids->size() > 1);
  int status = 0;
  const auto note = [&status](const Result<>& done) {
    if (const int own = done ? 0 : report(done.error()); status == 0) status = own;
  };
  for (const JobId id : *ids) note(printer.add(id));
  note(printer.follow());
  return status;
}

}  // namespace gl::cli
