#pragma once

#include <optional>

#include "model/job_request.h"

namespace gl {

/// One point of a sweep.
struct Task {
  std::optional<int> index;
  Strings params;  ///< NAME=VALUE
};

/// The record of a sweep. Its tasks have the ids that follow its own.
struct Sweep {
  int tasks = 0;
  int ended = 0;
  int succeeded = 0;
  JobId first_failure = 0;
  /// A task has no row in the store until something happens to it, and is made from the sweep's
  /// plan meanwhile. Release 0.1.0 stored every task at once.
  bool has_implicit_tasks = false;

  bool operator==(const Sweep&) const = default;
};

}  // namespace gl
