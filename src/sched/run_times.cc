#include "sched/run_times.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gl {

std::vector<RunTimes::Key> RunTimes::add(const JobClass& job, Duration length, bool got_to_end) {
  std::vector<Key> keys{{Level::kMachine, job.background ? 1 : 0}};
  if (got_to_end) keys.emplace_back(Level::kLike, job.like);
  if (job.sweep != 0) keys.emplace_back(Level::kSweep, job.sweep);
  for (const Key& key : keys) add(key, length);
  return keys;
}

void RunTimes::add(Key key, Duration length) {
  auto& [by_age, by_length, sum, serial] = samples_[key];
  if (by_age.size() == (key.first == Level::kMachine ? 256 : 64)) {
    by_length.erase(std::lower_bound(by_length.begin(), by_length.end(), by_age.front()));
    sum -= by_age.front();
    by_age.erase(by_age.begin());
  }
  by_age.push_back(length);
  by_length.insert(std::upper_bound(by_length.begin(), by_length.end(), length), length);
  sum += length;
  serial = ++serial_;
}

std::vector<RunTimes::Key> RunTimes::prune() {
  constexpr size_t kMostKeys = 2000;
  if (samples_.size() <= kMostKeys) return {};
  std::map<uint64_t, Key> by_news;
  for (const auto& [key, samples] : samples_) {
    if (key.first != Level::kMachine) by_news[samples.serial] = key;
  }
  std::vector<Key> dropped;
  for (auto next = by_news.begin(); samples_.size() > kMostKeys * 3 / 4; ++next)
    samples_.erase(dropped.emplace_back(next->second));
  return dropped;
}

std::vector<Duration> RunTimes::lengths(Key key) const {
  const auto found = samples_.find(key);
  return found == samples_.end() ? std::vector<Duration>() : found->second.by_age;
}

std::array<const RunTimes::Samples*, 3> RunTimes::evidence(const JobClass& job) const {
  const auto find = [this](Level level, uint64_t name) {
    const auto found = samples_.find({level, name});
    return found == samples_.end() ? nullptr : &found->second;
  };
  return {job.sweep != 0 ? find(Level::kSweep, job.sweep) : nullptr, find(Level::kLike, job.like),
          job.gave_no_time ? find(Level::kMachine, job.background ? 1 : 0) : nullptr};
}

std::optional<Duration> RunTimes::expected(const JobClass& job, Duration age) const {
  for (const Samples* samples : evidence(job)) {
    if (samples == nullptr) continue;
    const std::vector<Duration>& lengths = samples->by_length;
    if (age < lengths.front()) return samples->sum / std::ssize(lengths);
    const auto longer = std::upper_bound(lengths.begin(), lengths.end(), age);
    // A job that has outlasted all of its kind is taken to need as long again.
    if (longer == lengths.end()) return 2 * age;
    return std::accumulate(longer, lengths.end(), Duration()) / (lengths.end() - longer);
  }
  return std::nullopt;
}

double RunTimes::chance_to_end(const JobClass& job, Duration age, Duration more,
                               Duration limit) const {
  if (age + more >= limit) return 1;
  // With no evidence, a second, a minute and an hour are equally likely orders of magnitude.
  const auto magnitude = [age](Duration length) {
    const auto ms = [](Duration time) { return static_cast<double>(time.count()) + 1000; };
    return std::log(ms(length) / ms(age));
  };
  double chance = job.gave_no_time
                      ? magnitude(age + more) / magnitude(std::min(limit, kLongestDuration + age))
                      : 0;
  // Each more telling level corrects the one before, which counts for this many of its samples.
  constexpr double kWeight = 2;
  auto levels = evidence(job);
  std::reverse(levels.begin(), levels.end());
  for (const Samples* level : levels) {
    if (level == nullptr) continue;
    const std::vector<Duration>& lengths = level->by_length;
    const auto longer = std::upper_bound(lengths.begin(), lengths.end(), age);
    const auto ending = std::upper_bound(longer, lengths.end(), age + more) - longer;
    chance = (static_cast<double>(ending) + kWeight * chance) /
             (static_cast<double>(lengths.end() - longer) + kWeight);
  }
  return std::min(chance, 1.0);
}

}  // namespace gl
