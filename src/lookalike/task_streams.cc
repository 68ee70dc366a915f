#include "lookalike/task_streams.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "launch/job_streams.h"
#include "lookalike/allocation.h"
#include "os/files.h"
#include "os/pipe.h"

namespace gl::lookalike {
namespace {

using Chunk = std::array<char, 65536>;

/// The helper has the signals of `srun` blocked, and dies with it. It keeps only `kept` open, or
/// it would hold other pipes from ending.
Result<int> start_helper(const std::vector<int>& kept, const std::function<void()>& work) {
  const pid_t helper = ::fork();
  if (helper < 0) return os::cannot("start", "a helper");
  if (helper > 0) return helper;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const std::string& name : os::list_folder("/proc/self/fd")) {
    const int fd = to_integer<int>(name).value_or(-1);
    if (std::find(kept.begin(), kept.end(), fd) == kept.end()) ::close(fd);
  }
  work();
  ::_exit(0);
}

void copy_with_labels(int from, int to, const std::string& label) {
  Chunk chunk;
  std::string pending;
  for (bool is_open = true; is_open;) {
    const ssize_t got = ::read(from, chunk.data(), chunk.size());
    is_open = got > 0;
    if (is_open) pending.append(chunk.data(), got);
    if (!pending.empty() && pending.back() != '\n' &&
        (!is_open || pending.size() > 2 * chunk.size()))
      pending += '\n';
    size_t done = 0;
    // A write for each line, so that those of different tasks do not mix.
    for (size_t end = 0; (end = pending.find('\n', done)) != std::string::npos; done = end + 1) {
      if (!os::write_all(to, label + pending.substr(done, end + 1 - done))) return;
    }
    pending.erase(0, done);
  }
}

void copy_to_each(std::vector<int> targets) {
  Chunk chunk;
  for (ssize_t got = 0;
       !targets.empty() && (got = ::read(STDIN_FILENO, chunk.data(), chunk.size())) > 0;)
    std::erase_if(targets, [&](int target) {
      return !os::write_all(target, {chunk.data(), static_cast<size_t>(got)});
    });
}

/// Every task gets all of standard input, at the pace of the slowest that has not closed it.
Result<> share_input(std::vector<TaskStreams>& tasks) {
  std::vector<os::Fd> ends;
  std::vector<int> targets;
  for (TaskStreams& task : tasks) {
    auto pipe = os::make_pipe();
    if (!pipe) return pass_on(pipe);
    task[STDIN_FILENO] = std::move(pipe->reader);
    targets.push_back(ends.emplace_back(std::move(pipe->writer)).get());
  }
  std::vector<int> kept = targets;
  kept.push_back(STDIN_FILENO);
  const auto feeder = start_helper(kept, [&] { copy_to_each(targets); });
  return feeder ? Result<>() : pass_on(feeder);
}

Result<> open_files(const Given& given, const launch::PatternValues& values, TaskStreams& task) {
  const auto appends = read_appending(given);
  if (!appends) return pass_on(appends);
  const auto path_for = [&](const char* flag) {
    const std::string pattern = given.text(flag);
    return pattern == "none" ? "/dev/null"
                             : launch::fill_file_pattern(pattern == "all" ? "" : pattern, values);
  };
  if (const std::string input = path_for("input"); !input.empty()) {
    task[STDIN_FILENO] = os::open_file(input, O_RDONLY);
    if (!task[STDIN_FILENO]) return os::cannot("open the --input file", input);
  }
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    const std::string path =
        path_for(stream == STDERR_FILENO && given.has("error") ? "error" : "output");
    auto file = path.empty() ? os::Fd() : launch::open_output_file(path, *appends);
    if (!file) return pass_on(file);
    task.at(stream) = std::move(*file);
  }
  return {};
}

Result<> add_labellers(const std::string& label, TaskStreams& task, std::vector<int>& labellers) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    auto pipe = os::make_pipe();
    if (!pipe) return pass_on(pipe);
    const int from = pipe->reader.get();
    const int to = task.at(stream) ? task.at(stream).get() : stream;
    const auto labeller = start_helper({from, to}, [&] { copy_with_labels(from, to, label); });
    if (!labeller) return pass_on(labeller);
    labellers.push_back(*labeller);
    task.at(stream) = std::move(pipe->writer);
  }
  return {};
}

}  // namespace

Result<StepStreams> open_streams(const Given& given, int tasks, launch::PatternValues values) {
  StepStreams streams{std::vector<TaskStreams>(tasks)};
  const size_t width = std::to_string(tasks - 1).size();
  Result<> done;
  for (values.rank = 0; done && values.rank < tasks; ++values.rank) {
    TaskStreams& task = streams.tasks[values.rank];
    done = open_files(given, values, task);
    if (done && given.has("label"))
      done = add_labellers(formatted("{:{}}: ", values.rank, width), task, streams.labellers);
  }
  if (done && tasks > 1 && !streams.tasks.front()[STDIN_FILENO]) done = share_input(streams.tasks);
  if (!done) return pass_on(done);
  return streams;
}

}  // namespace gl::lookalike
