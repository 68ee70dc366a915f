// What the requests that change jobs share: kill, hold, extend, update, requeue and the like.
#pragma once

#include "daemon/requests/requests.h"

namespace gl::daemon {

struct BulkChange {
  std::vector<JobId> ids;
  bool any_user = false;
  /// For each job that is named, and that the caller may change.
  std::function<Result<>(const Job&)> check;
  /// Then for that job, and for each of its tasks if it is a sweep, unless they have ended.
  std::function<Result<>(const Job&)> apply;
  bool is_newest_first = false;
  /// Whether it waits for earlier changes to the same user's jobs.
  bool waits_its_turn = true;
  bool may_break_bookings = false;
  /// What the caller should know once all is done.
  std::function<Strings()> notes;
};

/// Makes the change in slices, and reports on each job once all of it is on disk. Meanwhile none of
/// the jobs starts.
Result<> change_each(const Changing& with, const Call& call, BulkChange change);

Result<> check_active(const Job& job);
/// A sweep passes, as it stands for those of its tasks that run.
Result<> check_running(const Job& job);

}  // namespace gl::daemon
