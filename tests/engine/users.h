#pragma once

#include "fake_host.h"

namespace gl::simulation {

/// Researchers and an admin, who ask for things at random.
class Users {
 public:
  Users(World& world, Promises& promises, FakeHost& host)
      : world_(world), timeline_(world.timeline), promises_(promises), host_(host) {}

  void act();
  void run_inside(const Job& outer, int pid);
  /// Releases what is held and resumes what is drained, so that every job can end.
  void let_all_go();

 private:
  Job draft(JobKind kind, int most_gpus);
  Job draft_run(int most_gpus);
  [[nodiscard]] int most_gpus() const;
  void enter_a_reservation(Job& job) const;
  bool book(Job& job);
  void submit();
  void run();
  void kill(const Job& job);
  void adjust(const Job& job);
  void update(const Job& job);
  void rerun_failed();
  void drain_or_resume();
  void use_outside();

  World& world_;
  Timeline& timeline_;
  Promises& promises_;
  FakeHost& host_;
  int requests_ = 0;
  std::vector<JobId> recent_;
};

}  // namespace gl::simulation
