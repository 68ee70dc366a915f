#pragma once

#include <ctime>
#include <string>

#include "protocol/helpers.h"

namespace gl::notify {

/// The whole message, with lines that end in CRLF. Whatever the subject holds stays inside its
/// header.
std::string mail_text(const protocol::Delivery& delivery, std::time_t now);

}  // namespace gl::notify
