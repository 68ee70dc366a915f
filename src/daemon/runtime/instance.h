#pragma once

#include <string>

#include "base/error.h"
#include "os/fd.h"

namespace gl::daemon {

/// The sole right to a socket and a state folder, for as long as it lives.
class Instance {
 public:
  /// Fails with kBusy if another daemon still has either after a short wait.
  static Result<Instance> claim(const std::string& socket, const std::string& state_dir);

  /// With links resolved, so that every way of naming it gives the same.
  [[nodiscard]] const std::string& state_dir() const { return state_dir_; }
  [[nodiscard]] std::string database_path() const { return state_dir_ + "/private/state.db"; }

 private:
  static Result<Instance> try_claim(const std::string& socket, const std::string& state_dir);

  std::string state_dir_;
  os::Fd socket_lock_;
  os::Fd state_lock_;
};

}  // namespace gl::daemon
