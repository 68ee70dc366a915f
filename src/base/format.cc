#define FMT_HEADER_ONLY
#define FMT_STATIC_THOUSANDS_SEPARATOR ','  // Keeps C++ locales out of the client.
#include "base/format.h"

#include <fmt/format.h>

namespace gl {

std::string format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

}  // namespace gl
