#pragma once

#include <string>

#include "gpu/nvml_library.h"

namespace gl {

/// The driver's answers and how long they take, as the JSON that --simulate reads.
Result<std::string> capture_machine(const nvml::Library& library);

}  // namespace gl
