// Random machines and event sequences. Each case is named by its seed.

#include <random>

#include "model.h"
#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;
using bench::Model;
using bench::ModelJob;

constexpr unsigned kSeeds = 150;

struct Weather {
  Order order = Order::kFifo;
  bool all_limited = false;
  bool faults = false;
};

/// One machine and what happens on it, with the checks that hold at every step.
class Story {
 public:
  Story(unsigned seed, Weather weather)
      : random_(seed), weather_(weather), model_(random_gpus(), {.order = weather.order}) {}

  std::vector<Decisions> play() {
    for (UserId uid = 0; uid < 2; ++uid) {
      if (one_in(2)) model_.scheduler.set_cap(uid, 4 + below(3));
    }
    for (int event = 0; event < 120; ++event) {
      happen();
      step();
      model_.advance(std::min(model_.next_event(), model_.now + Duration(below(3'600'000))));
      step();
    }
    for (PoolGpu& gpu : model_.pool.gpus) gpu.usable = true;
    for (const JobId id : held_) model_.join(id);
    for (step(); model_.next_event() < kNever; step()) model_.advance(model_.next_event());
    for (const auto& [id, job] : model_.jobs)
      EXPECT_TRUE(job.started) << "job " << id << " never started";
    return history_;
  }

  [[nodiscard]] size_t promises() const { return promises_.size(); }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(size_t times) { return below(times) == 0; }

  std::vector<Gpu> random_gpus() {
    auto gpus = Model::plain_gpus(1 + below(10));
    for (Gpu& gpu : gpus) {
      gpu.memory_total = one_in(3) ? Model::kGpuSize / 2 : Model::kGpuSize;
      gpu.model = one_in(2) ? "A" : "B";
      for (size_t i = 0; i < gpus.size(); ++i)
        gpu.links += static_cast<char>('0' + (gpu.names.index ^ i) % 6);
    }
    return gpus;
  }

  ModelJob random_job() {
    const Gpu& some = model_.gpus[below(model_.gpus.size())];
    ModelJob job{.uid = static_cast<UserId>(below(4)), .agent = one_in(2) ? "x" : ""};
    job.request = {.memory = some.memory_total.value_or(0) / (1 + below(5)),
                   .share = one_in(3),
                   .model = one_in(5) ? some.model : ""};
    if (one_in(8)) job.request.ids = {some.names.uuid};
    const size_t suitable = std::count_if(model_.gpus.begin(), model_.gpus.end(),
                                          [&](const Gpu& gpu) { return job.request.accepts(gpu); });
    job.request.count =
        one_in(2) ? 1 : 1 + below(job.uid < 2 ? std::min<size_t>(suitable, 4) : suitable);
    job.run = Duration(1 + below(6 * 3'600'000));
    if (weather_.all_limited || one_in(2)) job.limit = job.run * (1 + below(3));
    // An owner's own priorities may undo that owner's promise.
    if (!weather_.all_limited && one_in(5)) job.priority = below(3) - 1;
    return job;
  }

  void happen() {
    const int what = below(10);
    if (what == 0 && weather_.faults) {
      model_.pool.gpus[below(model_.gpus.size())].usable = one_in(2);
    } else if (what == 1 && !held_.empty()) {
      model_.join(held_.extract(held_.begin()).value());
    } else if (what == 2 && !model_.pool.leases.empty()) {
      Lease& job = model_.pool.leases[below(model_.pool.leases.size())];
      if (job.due == kNever) return;
      const Duration more =
          std::min<Duration>(model_.scheduler.leeway(model_.pool, job.id, model_.now).first, 2h);
      job.due += more;
      model_.jobs.at(job.id).run += more;
    } else if (what == 4) {
      ModelJob job = random_job();
      job.waits = false;
      const JobId id = model_.submit(job);
      step();
      EXPECT_NE(history_.back().first, id);
      if (model_.jobs.at(id).started) return;
      model_.scheduler.remove(id, false, model_.now);
      model_.jobs.at(id).started = kNever;
    } else if (const JobId id = model_.submit(random_job()); what == 3) {
      model_.scheduler.remove(id, false, model_.now);
      held_.insert(id);
    }
  }

  void step() {
    model_.scheduler.queue().adapt(model_.policy.order, model_.pool.gpus);
    const Review review = model_.scheduler.review(model_.pool, model_.now, SIZE_MAX);
    const Decisions& decisions = history_.emplace_back(model_.step());
    ASSERT_EQ(review.decisions, decisions);
    ASSERT_EQ(review.queue.size(), decisions.starts.size() + model_.scheduler.queue().size());
    for (const Start& start : decisions.starts) check_start(start);
    check_bookings();
    if (weather_.all_limited && !weather_.faults) check_promises(review);
    check_nobody_was_overlooked(review);
  }

  void check_start(const Start& start) {
    const ModelJob& job = model_.jobs.at(start.id);
    EXPECT_EQ(std::set(start.gpus.begin(), start.gpus.end()).size(), job.request.count);
    for (const size_t gpu : start.gpus)
      EXPECT_TRUE(model_.pool.gpus[gpu].usable && job.request.accepts(model_.gpus[gpu]));
  }

  [[nodiscard]] std::vector<Bytes> booked() const {
    std::vector<Bytes> sums(model_.gpus.size());
    for (const Lease& job : model_.pool.leases) {
      for (const size_t gpu : job.gpus)
        sums[gpu] += job.share == 0 ? model_.pool.gpus[gpu].capacity : job.share;
    }
    return sums;
  }

  void check_bookings() {
    const auto sums = booked();
    for (size_t gpu = 0; gpu < sums.size(); ++gpu)
      EXPECT_LE(sums[gpu], model_.pool.gpus[gpu].capacity);
    std::map<UserId, size_t> whole;
    for (const Lease& job : model_.pool.leases)
      whole[job.uid] += job.share == 0 ? job.gpus.size() : 0;
    for (const auto& [uid, count] : whole)
      EXPECT_LE(count, model_.scheduler.cap_of(uid).value_or(99));
  }

  void check_promises(const Review& review) {
    for (const WaitEstimate& estimate : review.queue) {
      const auto earlier = promises_.find(estimate.id);
      if (earlier != promises_.end()) {
        EXPECT_TRUE(estimate.promised || estimate.verdict == Verdict::kStart)
            << "job " << estimate.id;
        EXPECT_LE(estimate.start, earlier->second) << "job " << estimate.id;
      }
      if (estimate.promised) promises_[estimate.id] = estimate.start.value_or(kNever);
    }
  }

  /// A waiter for which there is room now must be over a limit, or in the first waiter's way.
  void check_nobody_was_overlooked(const Review& review) {
    const auto sums = booked();
    const Decisions& decisions = review.decisions;
    for (const WaitEstimate& estimate : review.queue) {
      if (estimate.verdict == Verdict::kStart || estimate.verdict == Verdict::kOverLimit) continue;
      const ModelJob& job = model_.jobs.at(estimate.id);
      int open = 0;
      int of_no_use_to_first = 0;
      for (size_t i = 0; i < sums.size(); ++i) {
        const PoolGpu& gpu = model_.pool.gpus[i];
        const bool fits =
            job.request.share ? sums[i] + job.request.memory <= gpu.capacity : sums[i] == 0;
        if (!fits || !gpu.usable || !job.request.accepts(*gpu.reading)) continue;
        ++open;
        if (decisions.first == 0 || !model_.jobs.at(decisions.first).request.accepts(*gpu.reading))
          ++of_no_use_to_first;
      }
      if (open < job.request.count) continue;
      EXPECT_EQ(estimate.verdict, Verdict::kBehind);
      EXPECT_NE(estimate.id, decisions.first);
      EXPECT_LT(of_no_use_to_first, job.request.count);
      EXPECT_GT(model_.now + job.limit,
                decisions.first_starts_by.value_or(decisions.earmark_ends.value_or(kNever)));
    }
  }

  std::mt19937 random_;
  Weather weather_;
  Model model_;
  std::set<JobId> held_;
  std::map<JobId, Duration> promises_;
  std::vector<Decisions> history_;
};

TEST(SchedulerProperties, NothingIsBookedTwiceAndEveryJobStarts) {
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Story(seed, {.order = seed % 2 == 0 ? Order::kFifo : Order::kFair, .faults = seed % 3 == 0})
        .play();
  }
}

TEST(SchedulerProperties, APromiseNeverMovesLater) {
  size_t promises = 0;
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Story story(seed, {.all_limited = true});
    story.play();
    promises += story.promises();
  }
  EXPECT_GT(promises, kSeeds * 10);
}

TEST(SchedulerProperties, TheSameInputGivesTheSameDecisions) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Weather weather{.order = seed % 2 == 0 ? Order::kFifo : Order::kFair, .faults = true};
    EXPECT_EQ(Story(seed, weather).play(), Story(seed, weather).play()) << seed;
  }
}

}  // namespace
}  // namespace gl
