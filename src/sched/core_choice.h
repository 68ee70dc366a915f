#pragma once

#include "model/host.h"

namespace gl {

/// `count` of the free processors, spread evenly over the job's GPUs and near them where that can
/// be. `near` has the processors near each GPU. `free` is in the order of preference.
Cores choose_cores(Cores free, const std::vector<Cores>& near, size_t count);

}  // namespace gl
