#pragma once

#include "protocol/helpers.h"

namespace gl::notify {

/// Tries once, for a bounded time.
protocol::DeliveryResult send(const protocol::Delivery& delivery);

}  // namespace gl::notify
