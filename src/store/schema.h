#pragma once

#include "model/job_status.h"
#include "store/sqlite.h"

namespace gl::store {

/// Refuses a database that is damaged, newer or another program's, and readies any other.
Result<> check_database(Database& database, bool after_reboot);

/// Brings the tables up to this release's. The caller makes it a transaction.
Result<> migrate(Database& database, Moment now);

}  // namespace gl::store
