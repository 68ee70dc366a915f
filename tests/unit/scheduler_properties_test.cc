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
  bool strict = false;
  bool filler = false;
  bool bookings = false;
  bool host = false;
};

/// One machine and what happens on it, with the checks that hold at every step.
class Story {
 public:
  Story(unsigned seed, Weather weather)
      : random_(seed),
        weather_(weather),
        model_(random_gpus(), {.order = weather.order, .strict = weather.strict}) {
    model_.pool.host = {16, 64 * kGiB};
  }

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
    for (const auto& [id, job] : model_.jobs) {
      EXPECT_TRUE(job.started) << "job " << id << " never started";
      EXPECT_TRUE(job.ended || !job.waits) << "job " << id << " never ended";
    }
    for (const auto* due : {&promises_, &bookings_, &preempting_}) {
      for (const auto& [id, latest] : *due)
        EXPECT_LE(model_.jobs.at(id).started, latest) << "job " << id;
    }
    return history_;
  }

  [[nodiscard]] size_t promises() const { return promises_.size(); }
  [[nodiscard]] size_t bookings() const { return bookings_.size(); }
  [[nodiscard]] size_t preemptions() const { return preempting_.size(); }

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
    job.has_default_limit = job.limit < kNever && one_in(3);
    job.preemptible = weather_.filler && one_in(3);
    // An owner's own priorities may undo that owner's promise.
    if (!weather_.all_limited && one_in(5)) job.priority = below(3) - 1;
    if (weather_.host && one_in(2)) {
      job.host = {below(17), one_in(2) ? 0 : below(65) * kGiB};
      if (one_in(2)) job.request = {.count = 0};
      if (job.request.count == 0) job.host.cpus = std::max(job.host.cpus, 1);
    }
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
      if (job.due == kNever || job.preemptible || model_.jobs.at(job.id).begin) return;
      const Duration more =
          std::min<Duration>(model_.scheduler.leeway(model_.pool, job.id, model_.now).first, 2h);
      job.due += more;
      model_.jobs.at(job.id).run += more;
    } else if (what == 4) {
      ModelJob job = random_job();
      job.waits = job.preemptible = false;
      const JobId id = model_.submit(job);
      step();
      EXPECT_NE(history_.back().first, id);
      if (model_.jobs.at(id).started || is_delayed(history_.back(), id)) return;
      model_.scheduler.remove(id, false, model_.now);
      model_.jobs.at(id).started = kNever;
    } else if ((what == 5 || what == 6) && weather_.bookings) {
      book();
    } else if (const JobId id = model_.submit(random_job()); what == 3) {
      model_.scheduler.remove(id, false, model_.now);
      held_.insert(id);
    }
  }

  void book() {
    ModelJob job = random_job();
    if (job.request.count == 0) return;
    job.host = {};
    job.uid = 5;
    job.limit = job.run;
    job.preemptible = false;
    const Duration begin = model_.now + Duration(one_in(8) ? below(60'000) : below(48 * 3'600'000));
    const JobId id = model_.book(job, begin);
    // Filler has its grace period even if the booking is for this minute.
    if (id != 0 && !weather_.faults)
      bookings_[id] = std::max(begin, model_.now + model_.policy.preempt_grace);
  }

  static bool is_delayed(const Decisions& decisions, JobId id) {
    return std::any_of(decisions.delayed.begin(), decisions.delayed.end(),
                       [id](const Start& start) { return start.id == id; });
  }

  void step() {
    model_.scheduler.adapt(model_.pool.gpus);
    const Review review = model_.scheduler.review(model_.pool, model_.now, SIZE_MAX);
    const Decisions& decisions = history_.emplace_back(model_.step());
    ASSERT_EQ(review.decisions, decisions);
    ASSERT_EQ(review.queue.size(), decisions.starts.size() + model_.scheduler.size());
    for (const Start& start : decisions.starts) check_start(start);
    check_capacity();
    if (weather_.all_limited && !weather_.faults) check_promises(review);
    for (const Start& start : decisions.delayed) {
      if (!weather_.faults)
        preempting_.try_emplace(start.id, model_.now + model_.policy.preempt_grace);
    }
    check_nobody_was_overlooked(review);
  }

  void check_start(const Start& start) {
    const ModelJob& job = model_.jobs.at(start.id);
    EXPECT_EQ(std::set(start.gpus.begin(), start.gpus.end()).size(), job.request.count);
    for (const size_t gpu : start.gpus)
      EXPECT_TRUE(model_.pool.gpus[gpu].usable && job.request.accepts(model_.gpus[gpu]));
  }

  [[nodiscard]] std::vector<Bytes> booked(bool with_filler) const {
    std::vector<Bytes> sums(model_.gpus.size());
    for (const Lease& job : model_.pool.leases) {
      if (job.preemptible && !with_filler) continue;
      for (const size_t gpu : job.gpus)
        sums[gpu] += job.share == 0 ? model_.pool.gpus[gpu].capacity : job.share;
    }
    return sums;
  }

  void check_capacity() {
    const auto sums = booked(true);
    for (size_t gpu = 0; gpu < sums.size(); ++gpu)
      EXPECT_LE(sums[gpu], model_.pool.gpus[gpu].capacity);
    HostAmount host;
    for (const Lease& job : model_.pool.leases) host = host + job.host;
    EXPECT_TRUE(model_.pool.host.covers(host));
    std::map<UserId, size_t> whole;
    for (const Lease& job : model_.pool.leases)
      whole[job.uid] += job.share == 0 && !job.preemptible ? job.gpus.size() : 0;
    for (const auto& [uid, count] : whole)
      EXPECT_LE(count, model_.scheduler.cap_of(uid).value_or(99));
  }

  void check_promises(const Review& review) {
    for (const WaitEstimate& estimate : review.queue) {
      const auto earlier = promises_.find(estimate.id);
      if (earlier != promises_.end()) {
        EXPECT_TRUE(estimate.promise || estimate.verdict == Verdict::kStart)
            << "job " << estimate.id;
        EXPECT_LE(estimate.promise, earlier->second) << "job " << estimate.id;
      }
      if (estimate.promise) promises_[estimate.id] = *estimate.promise;
    }
  }

  /// An ordinary waiter for which there is room now, but for filler, must be over a limit, or in
  /// the way of an earlier waiter or a booking.
  void check_nobody_was_overlooked(const Review& review) {
    auto sums = booked(false);
    for (const Start& start : review.decisions.delayed) {
      const Bytes share = model_.jobs.at(start.id).request.booking();
      for (const size_t gpu : start.gpus)
        sums[gpu] += share == 0 ? model_.pool.gpus[gpu].capacity : share;
    }
    for (const WaitEstimate& estimate : review.queue) {
      const ModelJob& job = model_.jobs.at(estimate.id);
      if (estimate.verdict == Verdict::kStart || estimate.verdict == Verdict::kPreempting ||
          estimate.verdict == Verdict::kOverLimit || job.preemptible || job.begin)
        continue;
      int open = 0;
      for (size_t i = 0; i < sums.size(); ++i) {
        const PoolGpu& gpu = model_.pool.gpus[i];
        const bool fits =
            job.request.share ? sums[i] + job.request.memory <= gpu.capacity : sums[i] == 0;
        open += fits && gpu.usable && job.request.accepts(*gpu.reading) ? 1 : 0;
      }
      if (open < job.request.count) continue;
      SCOPED_TRACE(formatted("job {}", estimate.id));
      if (estimate.verdict == Verdict::kHostBooked || estimate.verdict == Verdict::kHostKept) {
        check_wait_for_host(review, estimate);
        continue;
      }
      ASSERT_TRUE(estimate.verdict == Verdict::kBehind || estimate.verdict == Verdict::kBooked);
      ASSERT_TRUE(estimate.blocker != 0 && estimate.blocker != estimate.id);
      const GpuRequest& blocker = model_.jobs.at(estimate.blocker).request;
      EXPECT_TRUE(std::any_of(model_.gpus.begin(), model_.gpus.end(), [&](const Gpu& gpu) {
        return blocker.accepts(gpu) && job.request.accepts(gpu);
      }));
      const Duration delay = weather_.filler ? model_.policy.preempt_grace : Duration();
      EXPECT_GT(model_.now + delay + job.limit, estimate.blocked_from);
    }
  }

  void check_wait_for_host(const Review& review, const WaitEstimate& estimate) {
    const ModelJob& job = model_.jobs.at(estimate.id);
    if (estimate.verdict == Verdict::kHostKept) {
      EXPECT_FALSE(model_.jobs.at(estimate.blocker).host.empty());
      EXPECT_GT(model_.now + model_.policy.preempt_grace + job.limit, estimate.blocked_from);
      return;
    }
    HostAmount free = model_.pool.host;
    for (const Lease& lease : model_.pool.leases) {
      if (!lease.preemptible) free = free - lease.host;
    }
    for (const Start& start : review.decisions.delayed) free = free - model_.jobs.at(start.id).host;
    EXPECT_FALSE(free.covers(job.host));
  }

  std::mt19937 random_;
  Weather weather_;
  Model model_;
  std::set<JobId> held_;
  // When each must have started.
  std::map<JobId, Duration> promises_;
  std::map<JobId, Duration> bookings_;
  std::map<JobId, Duration> preempting_;
  std::vector<Decisions> history_;
};

TEST(SchedulerProperties, NothingIsBookedTwiceAndEveryJobStarts) {
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Story(seed, {.order = seed % 2 == 0 ? Order::kFifo : Order::kFair,
                 .faults = seed % 3 == 0,
                 .filler = seed % 5 < 2,
                 .bookings = seed % 7 < 3 && seed % 3 != 0})
        .play();
  }
}

TEST(SchedulerProperties, APromiseNeverMovesLaterAndIsKept) {
  for (const bool strict : {true, false}) {
    size_t promises = 0;
    for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      Story story(seed, {.all_limited = true,
                         .strict = strict,
                         .filler = seed % 2 == 0,
                         .bookings = seed % 3 == 0});
      story.play();
      promises += story.promises();
    }
    EXPECT_GT(promises, kSeeds * 10);
  }
}

TEST(SchedulerProperties, AllOfThatHoldsWhenJobsBookTheHost) {
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool is_fair = seed % 4 == 0;
    Story(seed, {.order = is_fair ? Order::kFair : Order::kFifo,
                 .all_limited = seed % 2 == 1,
                 .faults = seed % 6 == 0,
                 .filler = seed % 5 < 2,
                 .bookings = seed % 7 < 2 && seed % 6 != 0,
                 .host = true})
        .play();
  }
}

TEST(SchedulerProperties, ABookingBeginsOnTime) {
  size_t bookings = 0;
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Story story(seed, {.order = seed % 2 == 0 ? Order::kFifo : Order::kFair,
                       .all_limited = seed % 5 < 3,
                       .filler = seed % 3 != 0,
                       .bookings = true});
    story.play();
    bookings += story.bookings();
  }
  EXPECT_GT(bookings, kSeeds * 3);
}

TEST(SchedulerProperties, NoJobWaitsOnFillerForLongerThanItsGrace) {
  size_t preemptions = 0;
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Story story(seed, {.order = seed % 2 == 0 ? Order::kFifo : Order::kFair, .filler = true});
    story.play();
    preemptions += story.preemptions();
  }
  EXPECT_GT(preemptions, kSeeds * 5);
}

TEST(SchedulerProperties, TheSameInputGivesTheSameDecisions) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Weather weather{
        .order = seed % 2 == 0 ? Order::kFifo : Order::kFair, .faults = true, .filler = true};
    EXPECT_EQ(Story(seed, weather).play(), Story(seed, weather).play()) << seed;
  }
}

}  // namespace
}  // namespace gl
