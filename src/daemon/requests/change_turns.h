#pragma once

#include <list>

#include "daemon/runtime/slicer.h"
#include "model/job.h"

namespace gl::daemon {

/// Makes changes to the same user's jobs one after another. If they took turns slice by slice, a
/// `hold` could overtake a `release` and leave a sweep half held.
class ChangeTurns {
 public:
  explicit ChangeTurns(Slicer& slicer) : slicer_(slicer) {}

  /// A change with no owner may touch anyone's jobs.
  void add(std::optional<UserId> owner, Slicer::Step step);

 private:
  struct Change {
    std::optional<UserId> owner;
    Slicer::Step step;
    bool has_begun = false;
  };

  void begin_those_due();

  Slicer& slicer_;
  std::list<Change> changes_;  ///< Oldest first.
};

}  // namespace gl::daemon
