// GPU time, summed by period, user, agent and GPU.
#pragma once

#include "store/sqlite.h"
#include "store/store.h"

namespace gl::store {

/// Adds to the stored tallies. The caller makes it a transaction.
Result<> add_tallies(Database& database, const Tallies& tallies);

/// Each key of the result has only the members that `by` groups on.
Result<Tallies> sum_tallies(Database& database, int64_t since_s, Grouping by);

/// Merges the tallies from `from_s` to `to_s` into periods of this length.
Result<> thin_tallies(Database& database, int64_t from_s, int64_t to_s, int64_t period_s);

}  // namespace gl::store
