#pragma once

#include <optional>
#include <string>

#include "daemon/runtime/config.h"
#include "protocol/helpers.h"

namespace gl::daemon {

/// The message for one channel. `job` is empty if the notice has none, and `address` is used for
/// email alone.
protocol::Delivery compose_delivery(const Config& config, const Notice& notice,
                                    const std::optional<protocol::JobView>& job,
                                    const std::string& address);

}  // namespace gl::daemon
