#pragma once

#include "daemon/lifecycle.h"
#include "daemon/notifier.h"
#include "daemon/tenants.h"

namespace gl::daemon {

/// What the parts that look at each reading, and warn or stop because of it, work with.
struct WatchParts {
  const Config& config;
  Ledger& ledger;
  Monitor& monitor;
  Tenants& tenants;
  Lifecycle& lifecycle;
  Notifier& notifier;
  UserNames& users;
};

}  // namespace gl::daemon
