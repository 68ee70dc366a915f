// How the host is divided among running jobs, whether or not they have booked any of it.
#pragma once

#include "sched/pool.h"

namespace gl {

struct HostHolder {
  Weight gpus = 0;
  HostAmount booked;
};

struct HostShare {
  Weight processors = 0;  ///< Its weight against the others, in GPUs.
  Bytes ram = 0;
};

/// A job has what it has booked, or else a part of the rest in proportion to its GPUs. `gpus` is
/// the weight of all the machine's.
std::vector<HostShare> divide_host(const std::vector<HostHolder>& holders, const HostAmount& host,
                                   Weight gpus);

}  // namespace gl
