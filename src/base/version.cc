#include "base/version.h"

namespace gl {

std::string_view product_version() { return VERSION; }

}  // namespace gl
