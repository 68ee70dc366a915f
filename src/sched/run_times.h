#pragma once

#include <map>

#include "sched/pool.h"

namespace gl {

/// How long ended jobs ran. A job is judged by the tasks of its sweep, failing that by its owner's
/// like jobs, and failing that, unless its owner gave it a limit, by the machine's jobs.
/// Estimates and the order use this. A promise never does.
class RunTimes {
 public:
  enum class Level { kSweep, kLike, kMachine };
  using Key = std::pair<Level, uint64_t>;

  /// Records an ended job, and returns the keys that have changed. A job that did not get to its
  /// end, as after a typing error, says nothing about its owner's similar jobs.
  std::vector<Key> add(const JobClass& job, Duration length, bool got_to_end);
  void add(Key key, Duration length);
  /// If there are too many keys, forgets those that changed longest ago, and returns them.
  std::vector<Key> prune();
  /// The oldest first.
  [[nodiscard]] std::vector<Duration> lengths(Key key) const;

  /// How long the job is likely to run in all, if it has run for `age`. Nothing without evidence.
  [[nodiscard]] std::optional<Duration> expected(const JobClass& job, Duration age = {}) const;
  /// The chance that a job that has run for `age`, and may run for `limit`, ends within `more`.
  [[nodiscard]] double chance_to_end(const JobClass& job, Duration age, Duration more,
                                     Duration limit) const;

 private:
  struct Samples {
    std::vector<Duration> by_age;
    std::vector<Duration> by_length;
    Duration sum{};
    uint64_t serial = 0;
  };

  /// The most telling first. Those with no samples are null.
  [[nodiscard]] std::array<const Samples*, 3> evidence(const JobClass& job) const;

  std::map<Key, Samples> samples_;
  uint64_t serial_ = 0;
};

}  // namespace gl
