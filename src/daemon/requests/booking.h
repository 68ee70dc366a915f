// What `reserve --begin` adds to a reservation.
#pragma once

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// Chooses the GPUs of a draft that has passed admission, if the booking can be kept and the
/// admin's limits allow it. Returns what its owner should know.
Result<Strings> book(const Submitting& with, const Call& call, Job& draft, Duration now);

/// Fails if this booking and its owner's others would together be over the owner's limit.
Result<> check_booked_total(const JobTable& table, const Accounts& accounts, const Job& draft);

}  // namespace gl::daemon
