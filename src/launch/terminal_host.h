#pragma once

#include <poll.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "os/fd.h"

namespace gl::launch {

/// The terminal of an interactive job, and whoever is attached to it. The job never waits for them.
class TerminalHost {
 public:
  static Result<TerminalHost> open(os::Fd listener);

  /// The side that the command gets.
  [[nodiscard]] os::Fd open_device() const;

  /// Another descriptor from which to read what the terminal shows, for `show`.
  [[nodiscard]] os::Fd open_screen() const;
  void show(std::string_view text);

  void add_interests(std::vector<pollfd>& descriptors) const;

  /// Does whatever can be done without blocking.
  void serve();

  /// Gives an attached client a moment to take the last output, and detaches it.
  void finish();

 private:
  void accept();
  void take_frames();
  void send_pending();

  os::Fd master_;
  os::Fd listener_;
  os::Fd client_;
  std::string recent_;  ///< Replayed to each client that attaches.
  std::string to_client_;
  std::string from_client_;
  std::string to_terminal_;
};

}  // namespace gl::launch
