#pragma once

#include <stdexcept>

#include "world.h"

namespace gl::simulation {

struct BrokenPromise : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Compares what the daemon believes with what is so in the simulated machine, and with what users
/// were told. Each method throws `BrokenPromise`.
class Promises {
 public:
  explicit Promises(World& world) : world_(world) {}

  // What users are told, and what happens outside the daemon.
  void on_id_told(const Job& job);
  void on_submit_acknowledged(const Job& job);
  void on_kill_acknowledged(JobId id) { killed_.insert(id); }
  void on_revived(JobId id) { revived_.insert(id); }
  void on_command_start(const Job& job);
  void on_command_success(JobId id) { succeeded_.insert(id); }

  void on_daemon_start();
  void on_change(const JobChange& change);
  void on_reading() { has_changed_ = true; }
  void check_after_event();
  /// When the daemon has had time to finish everything.
  void check_at_end();

  [[nodiscard]] size_t commands_run() const { return started_.size(); }

 private:
  void check_grant(const Job& job) const;
  void check_conditions(const Job& job) const;
  void check_gpus_in_use_are_leased() const;
  void check_leases_are_apart() const;
  void check_host_is_not_overbooked() const;
  void check_leases_end();
  void check_waits_are_explained() const;
  void check_gpu_time() const;
  void check_acknowledged_are_known() const;

  World& world_;
  std::map<JobId, std::string> told_;  ///< The request that each id was given to.
  std::set<JobId> acknowledged_;
  std::set<JobId> killed_;
  std::set<JobId> revived_;
  std::set<JobId> succeeded_;
  std::set<std::pair<JobId, int>> started_;
  std::map<JobId, Duration> asked_at_;
  std::map<JobId, Duration> empty_since_;
  bool has_changed_ = false;
};

}  // namespace gl::simulation
