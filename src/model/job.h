#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/shared.h"
#include "model/attempt.h"
#include "model/job_kind.h"
#include "model/job_request.h"
#include "model/job_status.h"
#include "model/sweep.h"

namespace gl {

using UserId = uint32_t;
/// Gives a user's name.
using NameOf = std::function<std::string(UserId)>;

/// Numbers the driver's readings. One that is asked for now sees all that happened before now.
using ReadingSeq = uint64_t;

/// Once the daemon has taken a job in, only `step` changes it. Copies are cheap.
struct Job {
  JobId id = 0;
  JobId parent = 0;  ///< The job whose GPUs this one takes from, or 0.
  JobKind kind = JobKind::kForeground;
  UserId uid = 0;
  Shared<Spec> spec;
  Terms terms;
  Duration submitted_at{};
  bool has_default_limit = false;  ///< Its owner gave no --time.
  bool promoted = false;
  int64_t context = 0;  ///< The stored identity and environment of a submitted job.

  JobId sweep_id = 0;  ///< Of a task.
  Task task;
  bool has_own_spec = false;  ///< Of a task: it may differ from that of its sweep's other tasks.
  Shared<Sweep> sweep;        ///< Of a sweep.

  Status status;
  Shared<Attempt> attempt;

  // These are not stored.
  ReadingSeq first_reading = 0;  ///< Its GPUs must have been read since it was asked for.
  int failed_starts = 0;

  [[nodiscard]] const KindRules& rules() const { return kKindRules.at(static_cast<size_t>(kind)); }

  template <typename... States>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<States>(status) || ...);
  }
  [[nodiscard]] bool is_sweep() const { return kind == JobKind::kSweep; }
  [[nodiscard]] bool is_booking() const {
    return kind == JobKind::kReservation && spec->conditions.begin_at;
  }
  /// The times of day at which a booking begins and ends.
  [[nodiscard]] std::pair<Duration, Duration> booked_time() const;
  /// Whether the scheduler knows of it.
  [[nodiscard]] bool is_in_queue() const { return is<Arriving, Waiting, Away>(); }
  [[nodiscard]] bool is_queued() const { return is<Blocked>() || is_in_queue(); }
  [[nodiscard]] bool has_lease() const { return !is_queued() && !is<Summing, Ended>(); }
  /// Whether its command runs or is about to, and nothing has begun to end it.
  [[nodiscard]] bool is_at_work() const { return is<Starting, Running>(); }
  [[nodiscard]] bool is_ending() const { return is<Stopping, Releasing>(); }
  [[nodiscard]] bool has_ended() const { return is<Ended>(); }
  /// Whether the job is stored and listed. A request that is refused at once never is.
  [[nodiscard]] bool is_announced() const;

  [[nodiscard]] JobState state() const;
  [[nodiscard]] Phase phase() const;
  [[nodiscard]] std::optional<Duration> ended_at() const;
  [[nodiscard]] bool has_gpu(const std::string& uuid) const;
  /// Whether the GPU was chosen for this booking.
  [[nodiscard]] bool has_booked(const std::string& uuid) const;
};

/// The tasks of a new sweep, in order.
std::vector<Job> make_tasks(const Job& sweep, std::vector<Task> points);

}  // namespace gl
