#pragma once

#include "model/job_status.h"
#include "store/sqlite.h"

namespace gl::store {

/// Rewrites what schema 1 kept in texts of its own as JSON, and puts the running jobs' starts on
/// the steady clock.
Result<> upgrade_from_1(Database& database, Moment now);

}  // namespace gl::store
