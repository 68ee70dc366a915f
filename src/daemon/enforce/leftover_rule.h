#pragma once

#include "daemon/enforce/escalation.h"

namespace gl::daemon {

/// Stops what a background job's command has left running, such as a monitoring loop, if none of it
/// uses the job's GPUs.
class LeftoverRule {
 public:
  LeftoverRule(RuleParts parts, const Processes& processes, JobEngine& engine)
      : parts_(parts), processes_(processes), engine_(engine) {}

  void on_change(const JobChange& change);
  /// After a reading.
  void check();

 private:
  struct Record {
    Duration idle_since{};           ///< On the steady clock.
    std::vector<ProcessId> workers;  ///< They have been on a GPU, and may go back there.
  };

  bool is_at_work(const Job& job, Record& record) const;
  void look_at(const Job& job);

  RuleParts parts_;
  const Processes& processes_;
  JobEngine& engine_;
  std::map<JobId, Record> records_;
};

}  // namespace gl::daemon
