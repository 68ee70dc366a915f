#include "launch/job_streams.h"

#include <fcntl.h>

#include <filesystem>

#include "os/files.h"
#include "os/pipe.h"
#include "protocol/task_text.h"

namespace gl::launch {

Result<os::Fd> open_output_file(const std::string& path, bool appends) {
  std::error_code told_by_open;
  std::filesystem::create_directories(os::folder_of(path), told_by_open);
  // Non-blocking, so that a FIFO with no reader is an error and not a hang.
  os::Fd file = os::open_file(
      path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | (appends ? 0 : O_TRUNC), 0666);
  if (!file) return os::cannot("open the --output file", path);
  ::fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

JobStreams::JobStreams(JobFiles files, Bytes log_cap)
    : logs_{OutputLog(std::move(files.stdout_log), log_cap),
            OutputLog(std::move(files.stderr_log), log_cap)},
      terminal_listener_(std::move(files.terminal_listener)) {}

Result<os::Fd> JobStreams::open_pipe(size_t stream) {
  auto pipe = os::make_pipe();
  if (!pipe) return pass_on(pipe);
  ::fcntl(pipe->reader.get(), F_SETFL, O_NONBLOCK);
  sources_.at(stream) = std::move(pipe->reader);
  return std::move(pipe->writer);
}

Result<> JobStreams::connect(const protocol::Launch& launch) {
  if (!launch.output_path.empty()) {
    // Slurm empties a file at each attempt, unless it is told to append.
    const bool appends =
        launch.script.is_batch() ? launch.script.batch.appends : launch.attempt > 1;
    auto file = open_output_file(launch.output_path, appends);
    if (!file) return pass_on(file);
    logs_[0] = OutputLog(std::move(*file), 0);
    merged_ = launch.errors_path.empty() || launch.errors_path == launch.output_path;
    own_error_log_ = std::exchange(logs_[1], OutputLog({}, 0));
    if (!merged_) file = open_output_file(launch.errors_path, appends);
    if (!file) {
      merged_ = true;
      return pass_on(file);
    }
    if (!merged_) logs_[1] = OutputLog(std::move(*file), 0);
  }
  Result<os::Fd> out;
  if (terminal_listener_) {
    auto terminal = TerminalHost::open(std::move(terminal_listener_));
    if (!terminal) return pass_on(terminal);
    sources_[0] = terminal->open_screen();
    out = terminal->open_device();
    terminal_ = std::move(*terminal);
    merged_ = true;
    if (::dup2(out->get(), STDIN_FILENO) < 0) return os::cannot("open", "the terminal");
  } else {
    out = open_pipe(0);
  }
  if (!out) return pass_on(out);
  const auto err = merged_ ? Result<os::Fd>() : open_pipe(1);
  if (!err) return pass_on(err);
  ::dup2(out->get(), STDOUT_FILENO);
  ::dup2(merged_ ? out->get() : err->get(), STDERR_FILENO);
  return {};
}

void JobStreams::disconnect() {
  const os::Fd null = os::open_file("/dev/null", O_RDWR);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) ::dup2(null.get(), fd);
}

void JobStreams::add_interests(std::vector<pollfd>& descriptors) const {
  for (const os::Fd& source : sources_) descriptors.push_back({source.get(), POLLIN, 0});
  if (terminal_) terminal_->add_interests(descriptors);
}

void JobStreams::serve(bool drain) {
  // Bounded, as processes that are left may write for ever. A pipe holds at most a megabyte.
  constexpr int kReadsToDrain = 64;
  std::array<char, 65536> buffer;
  for (size_t stream = 0; stream < sources_.size(); ++stream) {
    os::Fd& source = sources_.at(stream);
    for (int reads = drain ? kReadsToDrain : 1; source && reads > 0; --reads) {
      const ssize_t got = ::read(source.get(), buffer.data(), buffer.size());
      if (got == 0 || (got < 0 && errno != EAGAIN)) source.reset();
      if (got <= 0) break;
      const std::string_view text(buffer.data(), got);
      logs_.at(stream).write(text);
      if (terminal_) terminal_->show(text);
    }
  }
  if (terminal_) terminal_->serve();
}

void JobStreams::finish() {
  serve(true);
  if (terminal_) terminal_->finish();
}

void JobStreams::note(std::string_view message) {
  logs_.at(merged_ ? 0 : 1).note(message);
  if (terminal_) terminal_->show(formatted("gpu-lease: {}\r\n", printable(message)));
}

void JobStreams::keep_error_tail() {
  const std::string_view tail = error_tail();
  if (own_error_log_)
    own_error_log_->write(
        tail.substr(tail.size() - std::min(tail.size(), protocol::kErrorTailSize)));
}

void JobStreams::dismiss_attached() {
  if (terminal_) terminal_->finish();
}

const std::string& JobStreams::error_tail() const { return logs_.at(merged_ ? 0 : 1).tail(); }

std::string JobStreams::loss() const {
  const std::string of_output = logs_[0].loss();
  return of_output.empty() ? logs_[1].loss() : of_output;
}

}  // namespace gl::launch
