#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/units.h"

namespace gl {

/// One GPU's figures for each step of a series. A figure is missing where nothing was read.
struct GpuUse {
  int gpu = 0;                                      ///< Its index as the job started.
  std::vector<std::optional<int>> utilization;      ///< The mean.
  std::vector<std::optional<uint64_t>> memory_mib;  ///< The peak.
};

/// How one attempt of a job used its GPUs over time.
struct UseSeries {
  Duration from{};
  Duration step = std::chrono::seconds(1);
  std::vector<GpuUse> gpus;

  [[nodiscard]] size_t points() const { return gpus.empty() ? 0 : gpus.front().utilization.size(); }
};

/// Adds readings to a series. It keeps the series short by making its steps twice as long.
class UseRecorder {
 public:
  static constexpr size_t kMostPoints = 96;

  struct Sample {
    std::optional<int> utilization;
    std::optional<uint64_t> memory_mib;
  };

  explicit UseRecorder(UseSeries series) : series_(std::move(series)), sums_(series_.gpus.size()) {}

  /// One sample for each GPU, read when the job was this old.
  void add(Duration age, std::span<const Sample> samples);
  [[nodiscard]] const UseSeries& series() const { return series_; }

 private:
  /// Of the utilisation in the latest step.
  struct Sum {
    int64_t total = 0;
    int64_t count = 0;
  };

  void halve();

  UseSeries series_;
  std::vector<Sum> sums_;
};

}  // namespace gl
