#pragma once

#include "daemon/scheduling/scheduler_service.h"

namespace gl::daemon {

/// Answers the clients whose jobs did not start in a pass: it tells each why it waits, or refuses
/// one that would not wait.
class WaitingClients {
 public:
  struct Parts {
    Clock& clock;
    const Backlog& backlog;
    const Config& config;
    const JobTable& table;
    JobEngine& engine;
    Gpus& gpus;
    const GpuInventory& inventory;
    const Releases& releases;
    SchedulerService& scheduler;
  };

  explicit WaitingClients(Parts parts)
      : parts_(parts), updates_(parts.clock), second_look_(parts.clock) {}

  void on_change(const JobChange& change);
  void after_pass();

 private:
  bool is_ready_to_hear(const Job& job);
  void answer_arrivals();
  void answer(const protocol::Queued& place, Verdict verdict, bool is_due_now);
  bool await_own_gpus(const protocol::Queued& place, Verdict verdict, Duration waited);
  protocol::Queued place_of(JobId id, WaitExplainer& explainer) const;
  void send_place(JobId id, protocol::Queued place);
  void send_updates();

  Parts parts_;
  std::set<JobId> arrivals_;
  std::map<JobId, std::string> last_told_;
  Timer updates_;
  Timer second_look_;
};

}  // namespace gl::daemon
