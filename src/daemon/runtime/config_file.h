// Reads and checks the configuration file.
#pragma once

#include "daemon/runtime/config.h"

namespace gl::daemon {

/// An error names `file` and the line.
Result<Config> parse_config(std::string_view text, const std::string& file);

/// Reads the file and looks up the users and groups that it names, which may block. `remarks` gets
/// what an admin should hear of, such as a name that does not exist.
Result<Config> load_config(const std::string& file, Strings& remarks);

}  // namespace gl::daemon
