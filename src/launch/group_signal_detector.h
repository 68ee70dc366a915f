#pragma once

#include "launch/signals.h"
#include "os/fd.h"

namespace gl::launch {

/// A signal sent to `run` alone must be passed to the command, and one sent to their process group
/// must not, or the command would get it twice. The kernel does not say which it was. The detector
/// is an idle process in the same group: if it got the signal too, so did the command.
class GroupSignalDetector {
 public:
  /// If the detector cannot be started, `also_got` is always false.
  GroupSignalDetector();
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  GroupSignalDetector& operator=(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector();

  bool also_got(const Signal& signal);

 private:
  int pid_ = -1;
  os::Fd socket_;
};

}  // namespace gl::launch
