#pragma once

#include "store/sqlite.h"

namespace gl::store {

/// Brings a new or older database to this release's schema. One that is newer, or is not ours,
/// is refused before anything is written to it.
Result<> migrate(Database& database);

}  // namespace gl::store
