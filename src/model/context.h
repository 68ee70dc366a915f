#pragma once

#include <cstdint>
#include <vector>

#include "model/job.h"

namespace gl {

struct ResourceLimit {
  uint64_t soft = 0;
  uint64_t hard = 0;
};

/// Who a submitter is, by the kernel's word.
struct Identity {
  UserId uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  std::vector<ResourceLimit> limits;  ///< In the order of the RLIMIT_ numbers.
};

/// What a background job inherits from the moment of its submission. It may hold secrets.
struct Context {
  Identity identity;
  Strings environment;
  int umask = 022;
};

}  // namespace gl
