#pragma once

#include "daemon/tenants.h"
#include "daemon/user_names.h"
#include "os/process.h"

namespace gl::daemon {

/// A process on a GPU that no lease covers.
struct Outsider {
  os::ProcessInfo process;
  UserId uid = 0;
  std::optional<Bytes> memory;
  JobId job = 0;  ///< If it is part of a job that was given other GPUs.
  Duration since{};
};

/// Finds outside use, and remembers since when it has been seen.
class Outsiders {
 public:
  Outsiders(Ledger& ledger, const Monitor& monitor, Tenants& tenants, UserNames& users)
      : ledger_(ledger), monitor_(monitor), tenants_(tenants), users_(users) {}

  /// Those that are alive and visible from here.
  std::vector<Outsider> on(const Gpu& gpu);
  /// "pid 4242 (python) of alice, with 4,000 MiB, for 12m".
  std::string describe(const Outsider& outsider);
  /// Call now and then.
  void forget_the_gone();

 private:
  [[nodiscard]] bool is_guest(int pid, UserId uid, const Gpu& gpu) const;

  Ledger& ledger_;
  const Monitor& monitor_;
  Tenants& tenants_;
  UserNames& users_;
  std::map<std::tuple<std::string, int, uint64_t>, Duration> first_seen_;  ///< By GPU and process.
};

}  // namespace gl::daemon
