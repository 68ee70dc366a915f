#pragma once

#include "daemon/host/launcher.h"
#include "daemon/jobs/dependency_gate.h"

namespace gl::daemon {

/// Keeps jobs out of the queue while their directory or output does not answer. Each would
/// otherwise hold a GPU until its start was given up, again and again. The paths are tried by a
/// process that has no GPU, and the jobs come back when it has an answer.
class StalledStarts {
 public:
  /// None of the user's background jobs starts for as long as the registration is kept.
  using KeepBack = std::function<Registration(UserId)>;

  StalledStarts(Loop& loop, Slicer& slicer, const JobTable& table, EnvironmentStore& environments,
                Launcher& launcher, DependencyGate& gate, KeepBack keep_back)
      : loop_(loop),
        slicer_(slicer),
        table_(table),
        environments_(environments),
        launcher_(launcher),
        gate_(gate),
        keep_back_(std::move(keep_back)),
        retry_(loop) {}

  void on_change(const JobChange& change);

  /// Whether the job must stay out of the queue. The gate asks each time that the job could join.
  bool keeps_out(const Job& job);

  /// Empty unless it is kept out.
  [[nodiscard]] std::string reason_for(const Job& job) const;
  /// How many starts with this job's paths have stalled lately.
  [[nodiscard]] int count_for(const Job& job) const;

 private:
  /// A directory, and an output with its placeholders.
  using Paths = std::pair<std::string, std::string>;

  static constexpr Duration kFirstPause = std::chrono::seconds(2);
  static constexpr Duration kLongestPause = std::chrono::minutes(2);

  struct Entry {
    explicit Entry(Loop& loop) : timer(loop) {}

    std::string reason;  ///< Empty once the paths have answered.
    int stalls = 0;
    /// From the next stall to the next trial. A start can stall again although its paths answer,
    /// so the pause grows until a job with these paths has run.
    Duration pause = kFirstPause;
    std::set<JobId> jobs;  ///< Those that are kept out.
    FdWatch trial;
    Timer timer;  ///< Until the next trial may begin, or until the entry is forgotten.
  };

  struct Owner {
    std::map<Paths, Entry> entries;
    std::set<Paths> stalled;  ///< Where a start has stalled, and no trial has had an answer since.
    std::set<Paths> untried;
    std::set<Paths> on_trial;
  };

  /// After a start that stalled. The owner's other queued jobs then have their paths tried too.
  void add(const Job& job, const std::string& reason);
  static Paths paths_of(const Job& job);
  [[nodiscard]] const Entry* find(const Job& job) const;
  const Job* any_job_of(Entry& entry);
  void begin_trials();
  void end_trial(UserId uid, const Paths& paths);

  Loop& loop_;
  Slicer& slicer_;
  const JobTable& table_;
  EnvironmentStore& environments_;
  Launcher& launcher_;
  DependencyGate& gate_;
  KeepBack keep_back_;
  std::map<UserId, Owner> owners_;
  Timer retry_;
};

}  // namespace gl::daemon
