#pragma once

#include "base/error.h"
#include "model/job.h"

namespace gl::daemon {

/// What the driver last said of the GPUs. `Monitor` is the real one.
class Gpus {
 public:
  virtual ~Gpus() = default;

  /// In index order. Empty before the first reading.
  [[nodiscard]] virtual const std::vector<Gpu>& gpus() const = 0;

  /// The number of the first reading that will begin after now.
  [[nodiscard]] virtual ReadingSeq next_reading() const = 0;

  /// Whether the GPU's memory and processes have been read by reading `since` or a later one, and
  /// no earlier than `not_before`; or there is no use waiting for that. If not, the driver is
  /// asked, and the caller should try again after the next reading.
  virtual bool check(const Gpu& gpu, ReadingSeq since, Duration not_before) = 0;

  /// Whether no reading is on its way.
  [[nodiscard]] virtual bool is_offline() const = 0;
  /// Why the readings cannot be trusted, if they cannot.
  [[nodiscard]] virtual const std::optional<Error>& last_error() const = 0;
  /// How long the driver has kept the current question waiting.
  [[nodiscard]] virtual Duration silence() const = 0;
  [[nodiscard]] virtual bool simulated() const = 0;

  [[nodiscard]] const Gpu* find(const std::string& uuid) const {
    for (const Gpu& gpu : gpus()) {
      if (gpu.names.uuid == uuid) return &gpu;
    }
    return nullptr;
  }
  /// How many GPUs the admin has not left out of the pool.
  [[nodiscard]] int count_in_pool() const {
    return static_cast<int>(
        std::count_if(gpus().begin(), gpus().end(), [](const Gpu& gpu) { return !gpu.excluded; }));
  }
};

}  // namespace gl::daemon
