#pragma once

#include <poll.h>

#include <array>
#include <optional>
#include <vector>

#include "launch/output_log.h"
#include "launch/terminal_host.h"
#include "protocol/messages.h"

namespace gl::launch {

/// The descriptors that the daemon opened for a job.
struct JobFiles {
  os::Fd stdout_log;
  os::Fd stderr_log;
  os::Fd terminal_listener;
};

/// Opens a file that a user has named for output, and makes its folder.
Result<os::Fd> open_output_file(const std::string& path, bool appends);

/// Carries a background job's output to its logs, and to and from its terminal if it has one.
class JobStreams {
 public:
  JobStreams(JobFiles files, Bytes log_cap);

  /// Sets this process's descriptors 0 to 2 to what the command is to inherit.
  Result<> connect(const protocol::Launch& launch);

  /// Closes them again, so that the output ends when the job's processes do.
  static void disconnect();

  void add_interests(std::vector<pollfd>& descriptors) const;

  /// Moves what is there to be moved. With `drain`, all that the job has written so far.
  void serve(bool drain = false);
  void finish();

  /// A line of our own, where the job's owner will look for errors.
  void note(std::string_view message);

  /// The daemon reads no --output file, so for its mail the end of that goes into the error log
  /// too.
  void keep_error_tail();

  /// Detaches whoever is attached to the terminal.
  void dismiss_attached();

  /// The end of what the job wrote as errors.
  [[nodiscard]] const std::string& error_tail() const;
  [[nodiscard]] std::string loss() const;

 private:
  Result<os::Fd> open_pipe(size_t stream);

  std::array<OutputLog, 2> logs_;
  std::array<os::Fd, 2> sources_;
  bool merged_ = false;
  std::optional<OutputLog> own_error_log_;  ///< The daemon's, if files take the place of the logs.
  os::Fd terminal_listener_;
  std::optional<TerminalHost> terminal_;
};

}  // namespace gl::launch
