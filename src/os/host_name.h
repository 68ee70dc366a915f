#pragma once

#include <sys/utsname.h>

#include <string>

namespace gl::os {

inline std::string host_name() {
  utsname system{};
  ::uname(&system);
  return &system.nodename[0];
}

}  // namespace gl::os
