#include "daemon/requests/booking.h"
#include "daemon/requests/bulk_change.h"
#include "daemon/scheduling/short_gpus.h"

namespace gl::daemon {
namespace {

Result<> check_extension(const Accounts& accounts, const Job& job, Duration by) {
  if (auto active = check_active(job); !active) return active;
  const auto limit = job.terms.time_limit;
  if (!limit) return fail(Code::kUsage, "job {} has no time limit, so it needs no more", job.id);
  if (job.is_ending())
    return fail(Code::kUsage, "job {} is already ending; rerun it with more --time", job.id);
  const Duration most = accounts.time_limits(job).most.value_or(kLongestDuration);
  if (*limit + by <= most) return {};
  if (*limit >= most) {
    return fail(Code::kImpossible,
                "job {} has the maximum of {} already; have it save its work, and submit the rest "
                "with --after-any, or next time with --requeue",
                job.id, format_duration(most));
  }
  return fail(Code::kImpossible,
              "job {} has {}, and {} more is above the maximum of {}; ask for at most {}", job.id,
              format_duration(*limit), format_duration(by), format_duration(most),
              format_duration(most - *limit));
}

Result<> check_others_needs(const Changing& with, const Config& config, const Job& job,
                            Duration by) {
  Job longer = job;
  longer.terms.time_limit = job.terms.time_limit.value_or(Duration()) + by;
  if (auto allowed = check_short_gpus(longer, with.gpus.gpus(), config); !allowed) return allowed;
  if (auto allowed =
          job.is_booking() ? check_booked_total(with.table, with.accounts, longer) : Result<>();
      !allowed)
    return allowed;
  if (!job.has_lease() && !job.is_booking()) return {};
  const auto [leeway, waiter] = with.scheduler.leeway(job);
  if (by <= leeway) return {};
  const Duration most = std::chrono::floor<std::chrono::seconds>(leeway);
  return fail(
      Code::kBusy,
      "job {} cannot have {} more, as job {} has {} its GPUs; ask {}an admin for "
      "--force",
      job.id, format_duration(by), waiter,
      with.table.at(waiter).is_booking() ? "booked" : "been promised",
      most > Duration::zero() ? formatted("for at most {}, or ", format_duration(most)) : "");
}

}  // namespace

Result<> handle(const Changing& with, const Call& call, const protocol::ExtendRequest& request) {
  const Duration by = request.by;
  if (by <= Duration::zero())
    return fail(Code::kUsage, "the extra time must be above zero, like 2h");
  if (auto allowed = request.force ? call.require_admin("break a promise") : Result<>(); !allowed)
    return allowed;
  const auto check = [&with, by](const Job& job) {
    return check_extension(with.accounts, job, by);
  };
  // Promises are checked task by task, as each may use up what the first waiter can do without.
  const auto extend = [&with, &config = call.config, by, check,
                       force = request.force](const Job& job) -> Result<> {
    if (auto kept = force ? Result<>() : check_others_needs(with, config, job, by); !kept)
      return kept;
    Terms terms = job.terms;
    terms.time_limit = terms.time_limit.value_or(Duration()) + by;
    if (check(job)) with.engine.send(job.id, event::Adjusted{terms, job.promoted});
    return {};
  };
  return change_each(with, call,
                     {.ids = request.jobs,
                      .any_user = request.any_user,
                      .check = check,
                      .apply = extend,
                      .may_break_bookings = request.force});
}

}  // namespace gl::daemon
