#pragma once

#include "store/sqlite.h"

namespace gl::store {

/// Brings a new or older database to this release's schema. One that is newer, damaged or not ours
/// is refused before anything is written to it.
Result<> migrate(Database& database, bool after_reboot);

}  // namespace gl::store
