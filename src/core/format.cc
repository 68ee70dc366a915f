#define FMT_HEADER_ONLY
#include "core/format.h"

#include <fmt/format.h>

namespace gl {

std::string format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

}  // namespace gl
