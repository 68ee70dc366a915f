// Jobs with no --time, even shares, filler, bookings and staggered starts.

#include "scene.h"
#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

TEST(NoTime, GpusDoNotIdleForADayBehindAWideJob) {
  Scene scene(8);
  scene.add_plain(1, 23h);
  scene.run_until(2h);
  const JobId wide = scene.add_plain(8, 1h, 1);
  const JobId small = scene.add_plain(1, 10min, 2);
  scene.step();
  EXPECT_EQ(scene.start_of(small), 2h);
  EXPECT_EQ(scene.estimate(wide).gives_way, GivesWay::kForNow);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 23h);
}

TEST(NoTime, AStrictPolicyPromisesAtOnce) {
  Scene scene(8);
  scene.policy.strict = true;
  scene.add_plain(1, 23h);
  scene.run_until(2h);
  const JobId wide = scene.add_plain(8, 1h, 1);
  const JobId small = scene.add_plain(1, 10min, 2);
  EXPECT_EQ(scene.estimate(wide).promise, 24h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(small), 24h);
}

TEST(NoTime, AWideJobsWaitIsBounded) {
  for (const Duration run : {Duration(1min), Duration(1h), Duration(23h)}) {
    Scene scene(4);
    for (int i = 0; i < 4; ++i) scene.add_plain(1, run * (i + 1) / 4);
    scene.step();
    const JobId wide = scene.add_plain(4, 1h, 1);
    for (int i = 0; i < 8 && !scene.start_of(wide); ++i) scene.add_plain(1, run);
    while (!scene.start_of(wide) && scene.now < 200h) {
      scene.add_plain(1, run);
      scene.run_until(scene.now + run / 4);
    }
    EXPECT_LE(scene.start_of(wide).value_or(kNever),
              run == 1min ? 5min : scene.policy.keep_after + run);
  }
}

TEST(NoTime, OneUsersManyJobsDoNotOutweighAnothersWideOne) {
  Scene scene(8);
  for (int i = 0; i < 800; ++i) scene.add_plain(1, 50min + i % 21 * 1min);
  scene.run_until(10h);
  const JobId wide = scene.add_plain(4, 1h, 1);
  scene.run_until(kNever);
  EXPECT_LE(scene.start_of(wide), 15h);
}

TEST(Keeping, AWaiterForOtherGpusIsProtectedToo) {
  auto gpus = Model::plain_gpus(6);
  for (int i = 0; i < 6; ++i) gpus[i].model = i < 3 ? "A100" : "H100";
  Scene scene(gpus);
  const auto add = [&](const char* model, int count, Duration run) {
    return scene.submit({.request = {.count = count, .model = model}, .limit = run, .run = run});
  };
  for (int i = 1; i <= 3; ++i) add("H100", 1, i * 20min);
  for (int i = 0; i < 300; ++i) add("A100", 1, 1h);
  const JobId wide = add("H100", 3, 1h);
  for (int i = 0; i < 300; ++i) add("H100", 1, 1h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 1h);
}

TEST(Estimates, GoByTheTasksThatHaveEnded) {
  Scene scene(2);
  for (int i = 0; i < 100; ++i) scene.add_plain(1, 2s, 0, 1000);
  const JobId last = scene.add_plain(1, 1h);
  scene.run_until(57s);
  scene.step();
  EXPECT_EQ(scene.estimate(last).start, 100s);
  EXPECT_FALSE(scene.estimate(last).promise);
}

TEST(Estimates, NeverPutTwoJobsOnOneGpu) {
  Scene scene(4);
  scene.add_booking(2, 5h, 3h);
  for (int i = 0; i < 40; ++i) scene.add(1 + i % 4, (1 + i % 7) * 1h, i % 3);
  scene.step();
  const Review review = scene.scheduler.review(scene.pool, scene.now, SIZE_MAX);
  std::vector<std::tuple<GpuSet, Duration, Duration>> blocks{{review.bookings.at(0).gpus, 5h, 8h}};
  for (const Lease& lease : scene.pool.leases)
    blocks.emplace_back(set_of(lease.gpus), 0h, review.lease_ends.at(lease.id));
  for (const WaitEstimate& one : review.queue)
    blocks.emplace_back(one.gpus, one.start.value_or(-1h), one.end);
  ASSERT_EQ(blocks.size(), 41);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const auto& [gpus, from, to] = blocks[i];
    EXPECT_GE(from, 0h);
    for (size_t k = 0; k < i; ++k) {
      const auto& [others, their_from, their_to] = blocks[k];
      EXPECT_TRUE((gpus & others).none() || to <= their_from || their_to <= from) << i << " " << k;
    }
  }
}

TEST(RunTimes, TheSweepComesBeforeLikeJobsAndThoseBeforeTheMachines) {
  RunTimes times;
  const JobClass job{.sweep = 7, .like = 1, .gave_no_time = true};
  EXPECT_EQ(times.expected(job), std::nullopt);
  times.add({.like = 2}, 3h, true);
  EXPECT_EQ(times.expected(job), 3h);
  EXPECT_EQ(times.expected({.like = 1}), std::nullopt) << "its own --time says more";
  times.add({.like = 1}, 2h, true);
  times.add({.like = 1}, 1s, false);
  EXPECT_EQ(times.expected(job), 2h);
  times.add({.sweep = 7, .like = 3}, 1min, true);
  EXPECT_EQ(times.expected(job), 1min);
}

TEST(EvenShares, OneJobBehindASweepGetsTheNextGpu) {
  for (const auto& [gpus, uid] :
       {std::pair<int, UserId>{4, 0}, {4, 1}, {2, 0}, {2, 1}, {1, 0}, {1, 1}}) {
    Scene scene(gpus);
    for (int i = 0; i < 200; ++i) scene.add_plain(1, 1h, 0, 1000);
    scene.run_until(90min);
    const JobId test = scene.submit(
        {.uid = uid, .agent = "other", .limit = 24h, .run = 5min, .has_default_limit = true});
    EXPECT_EQ(scene.estimate(test).place, 1);
    scene.run_until(kNever);
    EXPECT_EQ(scene.start_of(test), 2h);
    for (JobId id = 2; id <= 200; ++id) EXPECT_GE(scene.start_of(id), scene.start_of(id - 1));
  }
}

TEST(ShortGpus, AreForShortJobsAlone) {
  auto gpus = Model::plain_gpus(2);
  gpus[0].short_only = true;
  Scene scene(gpus);
  scene.add(1, 5h);
  const JobId lengthy = scene.add(1, 5h);
  const JobId brief = scene.submit({.limit = 5min, .run = 5min, .is_short = true});
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(brief), 0h);
  EXPECT_EQ(scene.start_of(lengthy), 5h);
}

TEST(Filler, UsesKeptGpusAndLeavesThemOnTime) {
  Scene scene(2);
  scene.add(1, 2h);
  const JobId wide = scene.add(2, 1h);
  const JobId filler = scene.add_filler(1, 5h);
  scene.step();
  EXPECT_EQ(scene.start_of(filler), 0h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 2h);
  EXPECT_EQ(scene.jobs.at(filler).preemptions, 1);
  EXPECT_TRUE(scene.jobs.at(filler).ended);
}

TEST(Filler, TheFewestGoAndOfThoseTheYoungest) {
  Scene scene(5);
  const JobId pair = scene.add_filler(2, 9h);
  scene.add_filler(1, 9h);
  scene.run_until(1h);
  scene.add_filler(1, 9h);
  scene.run_until(2h);
  const JobId youngest = scene.add_filler(1, 9h);
  scene.run_until(3h);
  scene.add(2, 1h);
  EXPECT_EQ(scene.step().delayed.at(0).filler, std::vector{pair});
  scene.add(1, 1h);
  EXPECT_EQ(scene.step().delayed.at(1).filler, std::vector{youngest});
}

TEST(Filler, IsNotPreemptedInVainNorByFiller) {
  Scene scene(2);
  scene.add_unlimited(1, 5h);
  const JobId filler = scene.add_filler(1, 4h);
  scene.step();
  scene.add(2, 1h);
  scene.add_filler(1, 1h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.jobs.at(filler).preemptions, 0);
}

TEST(Filler, DoesNotCountAgainstItsOwnersLimit) {
  Scene scene(4);
  scene.scheduler.set_cap(0, 1);
  scene.add_filler(3, 1h);
  scene.step();
  const JobId ordinary = scene.add(1, 1h);
  scene.step();
  EXPECT_EQ(scene.pool.leases.size(), 2);
  EXPECT_EQ(scene.start_of(ordinary), 0h);
}

TEST(Bookings, NothingStartsThatCouldOverrunOne) {
  Scene scene(2);
  const JobId booking = scene.add_booking(2, 3h, 2h);
  const JobId unlimited = scene.add_unlimited(1, 1min);
  const JobId lengthy = scene.add(1, 4h);
  const JobId brief = scene.add(1, 2h);
  scene.add_filler(1, 9h);
  scene.step();
  EXPECT_EQ(scene.estimate(lengthy).blocker, booking);
  EXPECT_EQ(scene.scheduler.leeway(scene.pool, brief, {}), std::pair(Duration(1h), booking));
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(brief), 0h);
  EXPECT_EQ(scene.start_of(booking), 3h);
  EXPECT_EQ(scene.start_of(unlimited), 5h);
  EXPECT_EQ(scene.start_of(lengthy), 5h);
}

TEST(Bookings, AreAcceptedOnlyIfTheyCanBeKept) {
  Scene scene(3);
  scene.add_unlimited(1, 1min);
  scene.add(1, 4h);
  scene.step();
  EXPECT_EQ(scene.add_booking(3, 100h, 1h), 0);
  EXPECT_EQ(scene.add_booking(2, 3h, 1h), 0);
  EXPECT_NE(scene.add_booking(2, 4h, 2h), 0);
  EXPECT_EQ(scene.add_booking(1, 5h, 2h), 0);
  EXPECT_NE(scene.add_booking(2, 6h, 1h), 0);
}

TEST(Bookings, DoNotBreakAPromise) {
  Scene scene(2);
  scene.add(1, 2h);
  const JobId wide = scene.add(2, 3h);
  scene.step();
  EXPECT_EQ(scene.add_booking(1, 4h, 1h), 0);
  EXPECT_NE(scene.add_booking(1, 5h, 1h), 0);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 2h);
}

TEST(Bookings, GetAStandInForAGpuThatFails) {
  Scene scene(2);
  const JobId booking = scene.add_booking(1, 3h, 1h);
  PoolGpu& own = scene.pool.gpus[scene.pool.bookings.at(0).gpus[0] ? 0 : 1];
  own.usable = false;
  own.state = GpuState::kFailed;
  scene.add(1, 5h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(booking), 3h);
}

TEST(Bookings, OneThatFollowsAnotherWaitsForItsOwnGpu) {
  Scene scene(3);
  scene.submit({.request = {.ids = {"GPU-2"}}, .limit = 3h, .run = 3h});
  const JobId waiter =
      scene.submit({.request = {.count = 2, .ids = {"GPU-1", "GPU-2"}}, .limit = 1h, .run = 1h});
  scene.step();
  scene.book({.request = {.ids = {"GPU-0"}}, .limit = 2h}, 10min);
  const JobId second = scene.book({.limit = 9h}, 130min);
  scene.run_until(1h);
  Lease& first = scene.pool.leases.back();
  first.booked_until = std::exchange(first.due, first.due + 10s);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(second), 130min + 10s);
  EXPECT_EQ(scene.start_of(waiter), 3h);
}

TEST(Bookings, AWaiterThatMustFollowOneIsNotPassedForLong) {
  Scene scene(2);
  scene.add(1, 1h);
  scene.step();
  scene.add_booking(1, 2h, 1h);
  const JobId wide = scene.add(2, 2h);
  scene.add(1, 20h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 3h);
}

TEST(Bookings, AreNoWayPastTheFirstWaiter) {
  Scene scene(2, Order::kFair);
  scene.add(1, 1h);
  scene.step();
  scene.add(2, 1h);
  scene.step();
  EXPECT_EQ(scene.add_booking(1, 1s, 24h), 0);
  EXPECT_NE(scene.add_booking(1, 1s, 30min), 0);
}

TEST(Bookings, OneThatCannotBeginLeavesItsGpusToFiller) {
  Scene scene(2);
  const JobId booking = scene.add_booking(2, 1h, 9h);
  scene.pool.gpus[1].usable = false;
  scene.pool.gpus[1].state = GpuState::kDrained;
  const JobId early = scene.add_filler(1, 2h);
  const JobId late = scene.add_filler(1, 1h);
  scene.run_until(4h);
  EXPECT_EQ(scene.jobs.at(early).preemptions, 0);
  EXPECT_EQ(scene.start_of(late), 2h);
  EXPECT_EQ(scene.estimate(scene.add(1, 1min)).blocker, booking);
}

TEST(Filler, AnEarlyEndDoesNotDelayAPromise) {
  Scene scene(4);
  scene.submit({.limit = 1h, .run = 1h - 20s});
  scene.add(1, 1h);
  const JobId wide = scene.add(3, 1h);
  for (int i = 0; i < 2; ++i) scene.add_filler(1, 9h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 1h);
}

TEST(Filler, ItsWaiterTakesAGpuThatComesFreeSooner) {
  Scene scene(2);
  scene.add(1, 10s);
  scene.add_filler(1, 1h);
  scene.step();
  const JobId waiter = scene.add(1, 1h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(waiter), 10s);
}

TEST(Stagger, SetsSharersApartAndNobodyElse) {
  Scene scene(2);
  scene.policy.stagger = 30s;
  const bench::ModelJob sharer{.request = {.ids = {"GPU-0"}, .memory = kGiB, .share = true},
                               .run = 1h};
  for (int i = 0; i < 3; ++i) scene.submit(sharer);
  const JobId whole = scene.add(1, 1s);
  scene.run_until(2s);
  const JobId filler = scene.add_filler(1, 1s);
  scene.run_until(kNever);
  for (const JobId id : {1, 2, 3}) EXPECT_EQ(scene.start_of(id), (id - 1) * 30s);
  EXPECT_EQ(scene.start_of(whole), 0s);
  EXPECT_EQ(scene.start_of(filler), 2s);
}

}  // namespace
}  // namespace gl
