#pragma once

#include "daemon/host/gpus.h"
#include "fake_kernel.h"

namespace gl::simulation {

constexpr Bytes kGpuMemory = 80 * kGiB;

/// A driver that is slow, fails now and then, and takes its time to free a dead process's memory.
class FakeGpus final : public daemon::Gpus {
 public:
  struct Listener {
    std::function<void(Gpu&, const std::vector<Gpu>&)> judge;
    Callback on_reading;
  };

  FakeGpus(Timeline& timeline, FakeKernel& kernel, int count);

  /// For each new daemon, which knows no GPU until the first reading.
  void connect(Listener listener);
  /// Reads every GPU, unless a question is open.
  void survey();
  void set_failing(bool is_failing) { is_failing_ = is_failing; }
  void reboot() { unfreed_.clear(); }

  [[nodiscard]] int count() const { return count_; }
  static std::string uuid_of(int index) { return formatted("GPU-{:08}", index); }
  /// Whether a job's process that has exited still has memory there.
  [[nodiscard]] bool has_unfreed_memory(int index) const;

  [[nodiscard]] const std::vector<Gpu>& gpus() const override { return gpus_; }
  [[nodiscard]] ReadingSeq next_reading() const override { return asked_ + 1; }
  bool check(const Gpu& gpu, ReadingSeq since, Duration not_before) override;
  [[nodiscard]] bool is_offline() const override { return last_error_.has_value(); }
  [[nodiscard]] const std::optional<Error>& last_error() const override { return last_error_; }
  [[nodiscard]] Duration silence() const override { return {}; }
  [[nodiscard]] bool simulated() const override { return true; }

 private:
  struct Unfreed {
    Bytes memory = 0;
    Duration until{};
    bool is_jobs = false;
  };

  [[nodiscard]] Gpu read(int index) const;
  void ask(int first, int last);

  Timeline& timeline_;
  const FakeKernel& kernel_;
  int count_;
  bool is_failing_ = false;
  std::multimap<int, Unfreed> unfreed_;

  Listener listener_;
  std::vector<Gpu> gpus_;
  std::map<int, std::pair<ReadingSeq, Duration>> checked_;
  ReadingSeq asked_ = 0;
  bool is_asking_ = false;
  std::optional<Error> last_error_;
};

}  // namespace gl::simulation
