#pragma once

#include <string>
#include <string_view>

#include "base/units.h"
#include "os/fd.h"

namespace gl::launch {

/// One of a job's logs. A write that fails loses output and never harms the job.
class OutputLog {
 public:
  /// Appends to `file`. On reaching `cap`, unless that is 0, the middle half of it is cut out.
  OutputLog(os::Fd file, Bytes cap);

  void write(std::string_view text);

  /// A line of our own.
  void note(std::string_view message);

  /// The last few kilobytes, whether or not they could be written.
  [[nodiscard]] const std::string& tail() const { return tail_; }

  /// What has been lost and why; empty if nothing has.
  [[nodiscard]] std::string loss() const;

 private:
  bool append(std::string_view text);
  void cut_middle();

  os::Fd file_;
  Bytes cap_;
  Bytes size_ = 0;
  std::string tail_;
  Bytes lost_ = 0;
  Bytes unmentioned_loss_ = 0;
  int error_ = 0;
};

}  // namespace gl::launch
