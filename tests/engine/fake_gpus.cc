#include "fake_gpus.h"

namespace gl::simulation {

FakeGpus::FakeGpus(Timeline& timeline, FakeKernel& kernel, int count)
    : timeline_(timeline), kernel_(kernel), count_(count) {
  kernel.on_each_exit([this](int /*pid*/, const Process& process, int /*status*/) {
    const Duration now = timeline_.elapsed();
    std::erase_if(unfreed_, [now](const auto& entry) { return entry.second.until <= now; });
    for (const int index : process.gpus) {
      if (timeline_.one_in(3))
        unfreed_.emplace(index,
                         Unfreed{process.memory, now + timeline_.up_to(1s), process.job != 0});
    }
  });
}

bool FakeGpus::has_unfreed_memory(int index) const {
  const auto [first, last] = unfreed_.equal_range(index);
  return std::any_of(first, last, [this](const auto& entry) {
    return entry.second.is_jobs && entry.second.until > timeline_.elapsed();
  });
}

Gpu FakeGpus::read(int index) const {
  Gpu gpu{.names = {index, uuid_of(index), index}, .memory_total = kGpuMemory};
  Bytes used = 0;
  for (const auto& [pid, process] : kernel_.all()) {
    if (std::find(process.gpus.begin(), process.gpus.end(), index) == process.gpus.end()) continue;
    gpu.processes.push_back({pid, process.memory});
    used += process.memory;
  }
  for (const auto& [on, unfreed] : unfreed_) {
    if (on == index && unfreed.until > timeline_.elapsed()) used += unfreed.memory;
  }
  gpu.memory_used = used;
  return gpu;
}

void FakeGpus::connect(Listener listener) {
  listener_ = std::move(listener);
  gpus_.clear();
  checked_.clear();
  asked_ = 0;
  is_asking_ = false;
  last_error_.reset();
  survey();
}

void FakeGpus::survey() { ask(0, count_ - 1); }

bool FakeGpus::check(const Gpu& gpu, ReadingSeq since, Duration not_before) {
  const auto [seq, at] = checked_.at(gpu.names.index);
  if (is_offline() || (seq >= since && at >= not_before)) return true;
  ask(gpu.names.index, gpu.names.index);
  return false;
}

// The answer tells of the moment of the question, however late it comes.
void FakeGpus::ask(int first, int last) {
  if (std::exchange(is_asking_, true)) return;
  ++asked_;
  std::vector<Gpu> answer;
  for (int index = first; index <= last; ++index) answer.push_back(read(index));
  timeline_.for_daemon(timeline_.latency(), [this, answer = std::move(answer)] {
    is_asking_ = false;
    if (is_failing_) {
      last_error_ = Error{Code::kDriver, "the driver does not answer"};
      return listener_.on_reading();
    }
    last_error_.reset();
    gpus_.resize(count_);
    for (const Gpu& gpu : answer) {
      gpus_[gpu.names.index] = gpu;
      checked_[gpu.names.index] = {asked_, timeline_.now().steady};
    }
    for (const Gpu& gpu : answer) listener_.judge(gpus_[gpu.names.index], gpus_);
    listener_.on_reading();
  });
}

}  // namespace gl::simulation
