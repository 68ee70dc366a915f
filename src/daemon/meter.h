#pragma once

#include "daemon/ledger.h"

namespace gl::daemon {

/// Counts the GPU time that jobs hold and use, for reports.
class Meter {
 public:
  Meter(Ledger& ledger, const Monitor& monitor) : ledger_(ledger), monitor_(monitor) {}

  Result<> load();
  /// After each reading with utilisation.
  void sample();
  void on_end(const LiveJob& job);
  /// Call now and then: stores what has been counted, and thins what has grown old.
  void save_if_due();
  void save();

 private:
  void accrue(const LiveJob& job, Duration until);
  Tally& tally_for(const Job& job, size_t card, Duration moment);
  void thin();

  Ledger& ledger_;
  const Monitor& monitor_;
  Duration counted_until_{};  ///< For every running job.
  store::Tallies unsaved_;
  Duration saved_at_{};
  Duration thinned_at_{};
  std::map<UserId, std::set<std::string>> agents_;  ///< Those of today.
};

}  // namespace gl::daemon
