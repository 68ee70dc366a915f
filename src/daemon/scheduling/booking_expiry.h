#pragma once

#include "daemon/jobs/job_engine.h"
#include "daemon/scheduling/gpu_processes.h"

namespace gl::daemon {

/// Ends the bookings that nobody uses, and those whose time passed before they had GPUs.
class BookingExpiry {
 public:
  struct Parts {
    Clock& clock;
    const Config& config;
    const JobTable& table;
    JobEngine& engine;
    const Gpus& gpus;
    const GpuProcesses& processes;
  };

  explicit BookingExpiry(Parts parts) : parts_(parts), timer_(parts.clock) {}

  void on_change(const JobChange& change);

 private:
  [[nodiscard]] bool has_owners_process(const Job& booking) const;
  void check(const Job& booking);
  void check_all();

  Parts parts_;
  Timer timer_;
};

}  // namespace gl::daemon
