#pragma once

#include "daemon/config.h"
#include "daemon/tenants.h"

namespace gl::daemon {

/// Whether one of `gpus.exclude`'s entries names this GPU, or the GPU of this slice.
bool is_named_by(const std::string& id, const Gpu& gpu);

/// Fills in what the configuration makes of a reading: which processes block the GPU, how much
/// memory the others take, and whether the GPU is in the pool.
class GpuJudge {
 public:
  GpuJudge(const Config& config, Ledger& ledger, Tenants& tenants)
      : config_(config), ledger_(ledger), tenants_(tenants) {}

  void judge(Gpu& gpu, const std::vector<Gpu>& machine);

 private:
  struct Background {
    Bytes memory = 0;
    Duration at{};
  };

  void shield_first_waiter(Gpu& gpu);

  const Config& config_;
  Ledger& ledger_;
  Tenants& tenants_;
  std::map<std::string, Background> harmless_;  ///< By UUID: the latest that kept no waiter off.
};

}  // namespace gl::daemon
