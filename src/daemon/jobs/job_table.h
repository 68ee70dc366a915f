#pragma once

#include <map>
#include <set>

#include "model/job_machine.h"

namespace gl::daemon {

/// The active jobs and their indexes. Only the engine may change the table.
class JobTable {
 public:
  /// What a user's active jobs take of the daemon.
  struct Load {
    size_t queued = 0;
    size_t bytes = 0;
  };
  /// By id, which is the order of their arrival.
  using Index = std::map<JobId, const Job*>;

  /// There may be very many, so prefer the indexes.
  [[nodiscard]] const std::map<JobId, Job>& all() const { return jobs_; }
  [[nodiscard]] const Job* find(JobId id) const;
  [[nodiscard]] const Job& at(JobId id) const { return jobs_.at(id); }

  [[nodiscard]] const Index& leased() const { return leased_; }
  [[nodiscard]] const Index& blocked() const { return blocked_; }
  /// The queued and the running ones of the kinds that have a client.
  [[nodiscard]] const Index& with_clients() const { return with_clients_; }
  /// Future bookings, and bookings that have begun.
  [[nodiscard]] const Index& bookings() const { return bookings_; }
  [[nodiscard]] bool has_queued() const { return jobs_.size() > leased_.size(); }

  /// The jobs that run directly inside this one, and those whose clients wait to. The submitted
  /// ones that wait can be very many, so the gate looks after them.
  [[nodiscard]] std::vector<const Job*> inner_jobs(JobId outer) const;
  /// The jobs that have the GPU from this outer job, or from the machine if that is 0.
  [[nodiscard]] std::vector<const Job*> leases_on(const Gpu& gpu, JobId outer) const;
  [[nodiscard]] Load load_of(UserId uid) const;

  const Job& add(Job job);
  /// Takes the job through one event. If that ends it, it leaves the table. Returns the job as it
  /// is afterwards, and the effects.
  std::pair<Job, Effects> apply(JobId id, const Event& event, const StepContext& context);

 private:
  std::map<JobId, Job> jobs_;
  Index leased_;
  Index blocked_;
  Index with_clients_;
  Index bookings_;
  std::set<std::pair<JobId, JobId>> outer_and_inner_;
  std::map<UserId, Load> loads_;
};

/// Roughly how much of the daemon's memory a job's request takes, if it shares none.
size_t size_in_memory(const Spec& spec, const Task& task);

}  // namespace gl::daemon
