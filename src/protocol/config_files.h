#pragma once

#include <cstdlib>
#include <string>

#include "protocol/messages.h"

namespace gl::protocol {

inline std::string personal_config() {
  const char* folder = std::getenv("XDG_CONFIG_HOME");
  const char* home = std::getenv("HOME");
  return (folder != nullptr && *folder != '\0'
              ? folder
              : std::string(home != nullptr ? home : "") + "/.config") +
         "/gpu-lease/config.toml";
}

}  // namespace gl::protocol
