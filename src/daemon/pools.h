#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/scheduler.h"
#include "daemon/ledger.h"
#include "daemon/user_names.h"

namespace gl::daemon {

/// The cards that a job chooses from, at one moment: the machine's, or its parent job's.
struct Pool {
  std::vector<Card> cards;
  std::vector<const LiveJob*>
      holders;  ///< For each card, the job of this pool that has it, or null.
};

/// Decides what state each card is in, and puts that into words.
class Pools {
 public:
  Pools(const Config& config, Ledger& ledger, const Monitor& monitor, UserNames& users)
      : config_(config), ledger_(ledger), monitor_(monitor), users_(users) {}

  /// `parent` is 0 for the machine. The pool is valid until the loop's next event.
  [[nodiscard]] Pool pool_of(JobId parent) const;

  /// Why a card is `outside`, `failed` or `unknown`; otherwise empty.
  [[nodiscard]] std::string card_reason(const Card& card) const;

  /// What stands in a queued job's way, in a sentence.
  [[nodiscard]] std::string wait_reason(const LiveJob& job, const Pool& pool) const;

 private:
  [[nodiscard]] const GpuProcess* intruder_on(const Gpu& gpu) const;
  [[nodiscard]] Bytes unlisted_memory_on(const Gpu& gpu) const;
  [[nodiscard]] GpuState state_of(const Gpu& gpu, bool held, bool nested) const;

  const Config& config_;
  Ledger& ledger_;
  const Monitor& monitor_;
  UserNames& users_;
};

}  // namespace gl::daemon
