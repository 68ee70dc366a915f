#pragma once

#include "daemon/jobs/job_engine.h"
#include "daemon/report/job_warnings.h"
#include "daemon/report/notifier.h"

namespace gl::daemon {

/// Warn, wait, stop. The rules say what is wrong. This class times the grace periods and sends the
/// warnings.
class Escalation {
 public:
  /// The offender is a job, or else a process that is named by its pid and start time.
  struct Offence {
    Topic topic{};
    JobId job = 0;
    int pid = 0;
    uint64_t start_ticks = 0;

    bool operator<(const Offence& other) const {
      return std::tie(job, topic, pid, start_ticks) <
             std::tie(other.job, other.topic, other.pid, other.start_ticks);
    }
  };
  enum class Stage { kWarn, kWait, kStop };

  Escalation(const Clock& clock, JobEngine& engine, JobWarnings& warnings, Notifier& notifier)
      : clock_(clock), engine_(engine), warnings_(warnings), notifier_(notifier) {}

  void on_change(const JobChange& change);

  /// For each sighting of an offence. The first gets `kWarn`, and those after `grace` get `kStop`.
  Stage advance(const Offence& offence, Duration grace);
  /// The next sighting is a first one again, and the job's warning on that topic is withdrawn.
  void forgive(const Offence& offence);

  /// Tells a running job's owner: on the job's stderr, in `show`, and on each channel.
  void warn(const Job& job, Topic topic, const std::string& text);
  /// Puts a warning in `show`, and tells nobody.
  void note(const Job& job, Topic topic, const std::string& text) {
    warnings_.set(job.id, topic, text);
  }
  void stop(JobId id, StopCause cause, std::string reason) {
    engine_.stop(id, cause, std::move(reason));
  }

 private:
  const Clock& clock_;
  JobEngine& engine_;
  JobWarnings& warnings_;
  Notifier& notifier_;
  std::map<Offence, Duration> deadlines_;  ///< On the steady clock.
};

/// What each rule works with.
struct RuleParts {
  const Clock& clock;
  const Config& config;
  const JobTable& table;
  const Gpus& gpus;
  const GpuProcesses& processes;
  Escalation& escalation;
  Notifier& notifier;
};

}  // namespace gl::daemon
