#include "web/metrics.h"

#include <set>

#include "os/clock.h"

namespace gl::web {
namespace {

using protocol::GpuView;

std::string heading(std::string_view name, std::string_view help) {
  return formatted("# HELP gpu_lease_{0} {1}\n# TYPE gpu_lease_{0} gauge\n", name, help);
}

std::string single(std::string_view name, std::string_view help, double value) {
  return heading(name, help) + formatted("gpu_lease_{} {}\n", name, value);
}

std::string labels_of(const GpuView& gpu) {
  std::string uuid = printable(gpu.names.uuid);
  std::erase_if(uuid, [](char c) { return c == '"' || c == '\\'; });
  return formatted(R"(gpu="{}",uuid="{}")", gpu.names.index, uuid);
}

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

/// Over all running jobs, as a series for each job would grow without bound.
std::string host_metrics(const protocol::Overview& overview) {
  std::set<JobId> commands;
  for (const protocol::JobView& job : overview.jobs) {
    if (job.kind != JobKind::kReservation) commands.insert(job.id);
  }
  double cpus = 0;
  double peak_cpus = 0;
  uint64_t ram_mib = 0;
  uint64_t peak_ram_mib = 0;
  for (const protocol::JobView& job : overview.jobs) {
    if (commands.contains(job.parent.value_or(0))) continue;  // The job around it counts it.
    cpus += job.host.cpus_used.value_or(0);
    peak_cpus = std::max(peak_cpus, job.host.peak_cpus_used.value_or(0));
    ram_mib += job.host.ram_used_mib.value_or(0);
    peak_ram_mib = std::max(peak_ram_mib, job.host.peak_ram_mib.value_or(0));
  }
  std::string text =
      single("jobs_cpus_used", "The processors that jobs keep busy.", cpus) +
      single("jobs_peak_cpus_used", "The highest peak of a running job.", peak_cpus) +
      single("jobs_ram_used_bytes", "The host memory that jobs use.",
             static_cast<double>(ram_mib * kMiB)) +
      single("jobs_peak_ram_bytes", "The highest peak of a running job.",
             static_cast<double>(peak_ram_mib * kMiB));
  if (const auto& host = overview.host) {
    text += single("host_cpus", "The processors that jobs can book.", host->cpus) +
            single("host_cpus_booked", "Those that are booked.", host->cpus_booked) +
            single("host_ram_bytes", "The host memory that jobs can book.",
                   static_cast<double>(host->ram_mib * kMiB)) +
            single("host_ram_booked_bytes", "How much of it is booked.",
                   static_cast<double>(host->ram_booked_mib * kMiB));
  }
  return text;
}

}  // namespace

std::string metrics_text(const Result<protocol::Overview>& overview) {
  std::string text = single("up", "Whether the daemon answers.", overview ? 1 : 0);
  if (!overview) return text;
  const auto each_gpu = [&](const char* name, const char* help, auto GpuView::*member,
                            auto convert) {
    text += heading(name, help);
    for (const GpuView& gpu : overview->gpus) {
      if (const auto& value = gpu.*member)
        text += formatted("gpu_lease_{}{{{}}} {}\n", name, labels_of(gpu), convert(*value));
    }
  };
  const auto in_bytes = [](uint64_t mib) { return mib * kMiB; };
  each_gpu("gpu_memory_bytes", "The size of a GPU's memory.", &GpuView::memory_mib, in_bytes);
  each_gpu("gpu_memory_used_bytes", "GPU memory in use.", &GpuView::memory_used_mib, in_bytes);
  each_gpu("gpu_utilization_ratio", "The share of time in which a GPU was busy.",
           &GpuView::utilization, [](int percent) { return percent / 100.0; });
  each_gpu("gpu_idle_seconds", "How long a leased GPU has been idle.", &GpuView::idle, in_seconds);
  text += heading("gpu_state", "1 for the state that a GPU is in.");
  for (const GpuView& gpu : overview->gpus) {
    for (const std::string_view state : names_of(gpu.state))
      text += formatted("gpu_lease_gpu_state{{{},state=\"{}\"}} {}\n", labels_of(gpu), state,
                        state == name_of(gpu.state) ? 1 : 0);
  }
  const auto& jobs = overview->jobs;
  const auto running = std::count_if(
      jobs.begin(), jobs.end(), [](const auto& job) { return job.state == JobState::kRunning; });
  const auto first =
      std::find_if(jobs.begin(), jobs.end(), [](const auto& job) { return job.place.has_value(); });
  return text + host_metrics(*overview) + heading("jobs", "Active jobs.") +
         formatted(
             "gpu_lease_jobs{{state=\"running\"}} {}\ngpu_lease_jobs{{state=\"queued\"}} {}\n",
             running, overview->queued) +
         single("first_waiter_wait_seconds",
                "The time since the first job in the queue was submitted.",
                first == jobs.end() ? 0 : in_seconds(os::wall_time() - first->submitted_at)) +
         single("readings_stale", "Whether the driver has stopped answering.",
                overview->freshness.stale ? 1 : 0) +
         single("simulated", "Whether the GPUs are simulated.", overview->simulated ? 1 : 0);
}

}  // namespace gl::web
