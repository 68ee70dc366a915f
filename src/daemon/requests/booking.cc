#include "daemon/requests/booking.h"

namespace gl::daemon {
namespace {

bool overlaps(const Job& one, const Job& other) {
  return one.booked_time().first < other.booked_time().second &&
         other.booked_time().first < one.booked_time().second;
}

Result<> check_booking_limits(const Submitting& with, const Config& config, const Job& draft,
                              Duration now) {
  if (draft.booked_time().first - now > config.booking_horizon.value_or(kNever)) {
    return fail(Code::kLimit, "GPUs can be booked at most {} ahead; book later, or ask an admin",
                format_duration(config.booking_horizon.value_or(kNever)));
  }
  const JobTable::Index& bookings = with.table.bookings();
  const auto own = std::count_if(bookings.begin(), bookings.end(), [&draft](const auto& one) {
    return one.second->uid == draft.uid && !one.second->is_ending();
  });
  if (const int most = config.most_bookings.value_or(kNoLimit); own >= most) {
    if (most == 0)
      return fail(Code::kDenied, "only an admin may book GPUs here; ask one, or drop --begin");
    return fail(Code::kLimit,
                "you have {}, which is your limit; cancel one with 'gpuq kill', or ask an admin",
                counted(most, "booking"));
  }
  return check_booked_total(with.table, with.accounts, draft);
}

/// The running jobs that could stay for ever on GPUs that would suit the booking.
std::string describe_unlimited(const Submitting& with, const Job& draft) {
  std::vector<JobId> ids;
  for (const auto& [id, job] : with.table.leased()) {
    const auto is_in_its_way = [&, job = job](const Gpu& gpu) {
      return job->has_gpu(gpu.names.uuid) && draft.spec->gpus.accepts(gpu);
    };
    if (job->parent == 0 && !job->terms.time_limit && !job->spec->preemptible &&
        !job->is_ending() &&
        std::any_of(with.gpus.gpus().begin(), with.gpus.gpus().end(), is_in_its_way))
      ids.push_back(id);
  }
  if (ids.empty()) return "";
  if (ids.size() == 1)
    return formatted("job {} has no time limit, so its GPUs cannot be booked while it runs",
                     ids[0]);
  return formatted("jobs {} have no time limit, so their GPUs cannot be booked while they run",
                   shorten(comma_list(ids), 60));
}

Failure explain_refusal(const Submitting& with, const Job& draft, const BookingOffer& offer,
                        Duration now) {
  std::vector<JobId> booked;
  std::vector<JobId> running;
  for (const auto& [id, booking] : with.table.bookings()) {
    if (overlaps(*booking, draft)) booked.push_back(id);
  }
  for (const auto& [id, job] : with.table.leased()) {
    const auto limit = job->terms.time_limit;
    if (job->parent == 0 && limit && !job->is_booking() && !job->spec->preemptible &&
        job->attempt->started_at.value_or(now) + *limit + std::chrono::minutes(1) >
            draft.booked_time().first)
      running.push_back(id);
  }
  Strings causes;
  for (const auto& [ids, verb] :
       {std::pair{&booked, "booked then"}, {&running, "allowed to run until then"}}) {
    if (!ids->empty())
      causes.push_back(formatted("{} {} {} {}", ids->size() == 1 ? "job" : "jobs",
                                 shorten(comma_list(*ids), 60), ids->size() == 1 ? "is" : "are",
                                 verb));
  }
  if (offer.waiter != 0)
    causes.push_back(formatted("GPUs are kept for job {}, which waits for them", offer.waiter));
  if (std::string unlimited = describe_unlimited(with, draft); !unlimited.empty())
    causes.push_back(std::move(unlimited));
  if (causes.empty()) causes.emplace_back("GPUs are out of service or in outside use");

  Strings remedies;
  if (offer.earliest < kNever) {
    const auto wait = std::chrono::ceil<std::chrono::minutes>(offer.earliest - now);
    remedies.push_back(
        formatted("--begin +{}", format_duration(std::max(wait, std::chrono::minutes(1)))));
  }
  if (offer.available > 0) remedies.push_back(formatted("--count {}", offer.available));
  return fail(Code::kBusy, "cannot book {} for that time: {}; {}",
              counted(draft.spec->gpus.count, "GPU"), join(causes, "; "),
              remedies.empty() ? "see 'gpuq status', and try again later"
                               : "try " + join(remedies, ", or "));
}

}  // namespace

Result<> check_booked_total(const JobTable& table, const Accounts& accounts, const Job& draft) {
  // The total is at its highest when some booking begins, so only those moments are checked.
  const int cap = accounts.limits_of(draft.uid).gpus.value_or(kNoLimit);
  std::vector<const Job*> own{&draft};
  for (const auto& [id, booking] : table.bookings()) {
    if (booking->uid == draft.uid && id != draft.id && !booking->is_ending() &&
        overlaps(*booking, draft))
      own.push_back(booking);
  }
  for (const Job* beginning : own) {
    const Duration moment = beginning->booked_time().first;
    int gpus = 0;
    for (const Job* booking : own) {
      const auto [from, until] = booking->booked_time();
      gpus += from <= moment && moment < until ? booking->spec->gpus.count : 0;
    }
    if (gpus > cap && own.size() > 1) {
      return fail(Code::kLimit,
                  "with your other bookings you would hold {}, and your limit is {}; book fewer, "
                  "or another time",
                  counted(gpus, "GPU"), cap);
    }
  }
  return {};
}

Result<Strings> book(const Submitting& with, const Call& call, Job& draft, Duration now) {
  std::optional<Duration>& begin = draft.spec.edit().conditions.begin_at;
  if (begin < now - std::chrono::minutes(2) || begin > now + kLongestDuration)
    return fail(Code::kUsage, "--begin must be from now to {} ahead",
                format_duration(kLongestDuration));
  begin = std::max(begin, std::optional(now));
  if (!draft.terms.time_limit) return fail(Code::kUsage, "a booking needs an end; add --time");
  draft.has_default_limit = false;
  if (auto allowed =
          call.is_admin() ? Result<>() : check_booking_limits(with, call.config, draft, now);
      !allowed)
    return pass_on(allowed);
  const BookingOffer offer = with.scheduler.offer(draft);
  if (offer.gpus.none()) return explain_refusal(with, draft, offer, now);

  const std::vector<Gpu>& gpus = with.gpus.gpus();
  for (size_t i = 0; i < gpus.size(); ++i) {
    if (offer.gpus[i]) draft.attempt.edit().carried.booked.push_back(gpus[i].names.uuid);
  }
  Strings notes{"until then, a job gets these GPUs only if its time limit ends before the booking"};
  if (const std::string unlimited = describe_unlimited(with, draft); !unlimited.empty())
    notes.push_back(unlimited + "; yours are others");
  if (const auto patience = call.config.release_unused;
      patience && patience < draft.terms.time_limit)
    notes.push_back("the booking is released if nobody uses it in its first " +
                    format_duration(*patience));
  return notes;
}

}  // namespace gl::daemon
