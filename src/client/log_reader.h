#pragma once

#include "os/fd.h"
#include "protocol/log_cut.h"

namespace gl::cli {

/// Reads a job's log as it grows, and as its middle is cut out at the size cap.
class LogReader {
 public:
  /// With a `cap` of 0 the file is never cut. Before a cut, the writer waits a moment for a reader
  /// that `follows`.
  LogReader(os::Fd file, Bytes cap, bool follows);

  void skip_to_last(size_t lines);

  /// The next piece; empty if there is no more for now. Where output is gone, a line says so.
  std::string next();

 private:
  protocol::LogCut settled_cut();
  void move_to(off_t position);

  os::Fd file_;
  Bytes cap_;
  bool follows_;
  off_t position_ = 0;
};

}  // namespace gl::cli
