#include "gpu/use_reader.h"

#include <algorithm>
#include <cstring>

namespace gl {
namespace {

/// An unchanged GPU spends about one part in this many on lists.
constexpr int kListEvery = 1000;
constexpr std::chrono::seconds kOldestList{30};
/// A process that draws holds more than this.
constexpr Bytes kNoticeableMemory = 2 * kMiB;

constexpr Bytes kLargestDesktopProgram = 4 * kGiB;

bool has_pid(const std::vector<GpuProcess>& processes, int pid) {
  return std::any_of(processes.begin(), processes.end(),
                     [pid](const GpuProcess& process) { return process.pid == pid; });
}

}  // namespace

nvml::Status read_memory(const nvml::Library& library, nvml::Device device, Gpu& gpu) {
  nvml::MemoryV2 memory{.version = nvml::kMemoryV2Version};
  nvml::Status status =
      library.memory_v2 != nullptr ? library.memory_v2(device, &memory) : nvml::kNotSupported;
  if (nvml::Memory with_reserve{}; status != nvml::kSuccess) {
    status = library.memory(device, &with_reserve);
    memory = {.total = with_reserve.total, .used = with_reserve.used};
  }
  gpu.memory_used.reset();
  // GPUs that share the system's memory give no figures.
  if (status == nvml::kNotSupported || status == nvml::kNoPermission) return nvml::kSuccess;
  if (status != nvml::kSuccess) return status;
  gpu.memory_total = memory.total;
  gpu.memory_used = memory.used;
  return status;
}

nvml::Status list_processes(const nvml::Library& library, nvml::Device device, bool compute,
                            std::vector<GpuProcess>& processes) {
  const auto list = compute ? library.compute_processes : library.graphics_processes;
  std::vector<nvml::ProcessInfo> buffer;
  unsigned count = processes.size();
  processes.clear();
  nvml::Status status = nvml::kInsufficientSize;
  for (int attempt = 0; attempt < 5 && status == nvml::kInsufficientSize; ++attempt) {
    count += 32;                           // The list can grow between two calls.
    buffer.assign(size_t{count} * 2, {});  // Room for drivers that write longer records.
    status = list(device, &count, buffer.data());
  }
  if (status != nvml::kSuccess) return status;
  const auto* records = reinterpret_cast<const char*>(buffer.data());
  for (size_t i = 0; i < std::min<size_t>(count, buffer.size() / 2); ++i) {
    nvml::ProcessInfo record{};
    std::memcpy(&record, records + i * library.process_record_size, sizeof record);
    GpuProcess& process = processes.emplace_back(
        GpuProcess{.pid = static_cast<int>(record.pid), .compute = compute, .graphics = !compute});
    if (record.memory != nvml::kValueNotAvailable) process.memory = record.memory;
  }
  return status;
}

bool UseReader::is_list_due(const ListTimes& times, const Gpu& gpu) const {
  // The least of a few, since one call may have been held up by something else.
  const Clock::duration cost = *std::min_element(times.begin(), times.end());
  return !gpu.memory_used || gpu.memory_used != used_when_listed_ ||
         Clock::now() - listed_at_ >= std::min<Clock::duration>(cost * kListEvery, kOldestList);
}

nvml::Status UseReader::list(const nvml::Library& library, nvml::Device device, Depth depth,
                             ListTimes& times, const Gpu& gpu) {
  const std::vector<GpuProcess> before = compute_;
  used_when_listed_.reset();
  const Clock::time_point began = Clock::now();
  const nvml::Status status = list_processes(library, device, true, compute_);
  listed_at_ = Clock::now();
  std::rotate(times.begin(), times.begin() + 1, times.end());
  times.back() = listed_at_ - began;
  // WSL has no lists, so there the memory figure alone shows use.
  if (status != nvml::kSuccess && status != nvml::kNotSupported) return status;
  used_when_listed_ = gpu.memory_used;

  // The graphics list tells a desktop program from a job, and explains other memory, so it is asked
  // for again only where one of those is in doubt.
  Bytes other = gpu.memory_used.value_or(0);
  bool has_new = false;
  bool may_draw_by_now = false;
  for (const GpuProcess& process : compute_) {
    other -= std::min(other, process.memory.value_or(0));
    has_new = has_new || !has_pid(before, process.pid);
    may_draw_by_now = may_draw_by_now || (process.memory.value_or(0) <= kLargestDesktopProgram &&
                                          !has_pid(graphics_, process.pid));
  }
  const bool changed =
      std::max(other, other_memory_) - std::min(other, other_memory_) > kNoticeableMemory;
  if (compute_.empty() && gpu.memory_used == 0) {
    graphics_.clear();
    other_memory_ = 0;
  } else if (has_new || changed || graphics_failed_ ||
             (may_draw_by_now && depth == Depth::kSample)) {
    const nvml::Status listed = list_processes(library, device, false, graphics_);
    graphics_failed_ = listed != nvml::kSuccess && listed != nvml::kNotSupported;
    other_memory_ = other;
  }
  return nvml::kSuccess;
}

nvml::Status UseReader::read(const nvml::Library& library, nvml::Device device, Depth depth,
                             ListTimes& times, Gpu& gpu) {
  gpu.processes.clear();
  // Memory first: a process that starts in between is then listed, rather than unexplained.
  nvml::Status status = read_memory(library, device, gpu);
  if (status == nvml::kSuccess && (depth == Depth::kCheck || is_list_due(times, gpu)))
    status = list(library, device, depth, times, gpu);
  if (status != nvml::kSuccess) return status;
  // A program that was in both lists has gone if it has left the compute list.
  std::erase_if(graphics_, [this](const GpuProcess& one) {
    return one.compute && !has_pid(compute_, one.pid);
  });
  gpu.processes = compute_;
  for (GpuProcess& drawing : graphics_) {
    for (GpuProcess& process : gpu.processes) {
      if (process.pid == drawing.pid) process.graphics = drawing.compute = true;
    }
    if (!drawing.compute) gpu.processes.push_back(drawing);
  }
  return status;
}

}  // namespace gl
