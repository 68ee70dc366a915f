// What `reserve --begin` adds to a reservation.
#pragma once

#include "daemon/requests/requests.h"

namespace gl::daemon {

/// Chooses the GPUs of a draft that has passed admission, if the booking can be kept and the
/// admin's limits allow it. Returns what its owner should know.
Result<Strings> book(const Submitting& with, const Call& call, Job& draft, Duration now);

}  // namespace gl::daemon
