// Processors and host memory: who waits for them, which a job gets, and how the rest is divided.

#include "scene.h"
#include "sched/core_choice.h"
#include "sched/host_shares.h"
#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

struct Server : Scene {
  explicit Server(int gpu_count) : Scene(gpu_count) { pool.host = {8, 64 * kGiB}; }

  JobId ask(int count, HostAmount host, Duration limit, UserId uid = 0) {
    return submit(
        {.uid = uid, .request = {.count = count}, .limit = limit, .run = limit, .host = host});
  }
};

TEST(Host, AJobWaitsForProcessorsAndShortJobsFillTheGap) {
  Server scene(4);
  scene.ask(1, {6}, 3h);
  const JobId wide = scene.ask(1, {8}, 1h, 1);
  const JobId lasting = scene.ask(1, {2}, 5h, 2);
  const JobId brief = scene.ask(1, {1}, 2h, 3);
  const JobId plain = scene.ask(1, {}, 9h, 4);
  scene.step();
  EXPECT_EQ(scene.estimate(wide).verdict, Verdict::kHostBooked);
  EXPECT_EQ(scene.estimate(wide).start, 3h);
  scene.run_until(150min);
  EXPECT_EQ(scene.estimate(lasting).verdict, Verdict::kHostKept);
  EXPECT_EQ(scene.estimate(lasting).blocker, wide);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(brief), 0h);
  EXPECT_EQ(scene.start_of(plain), 0h);
  EXPECT_EQ(scene.start_of(wide), 3h);
  EXPECT_EQ(scene.start_of(lasting), 4h);
}

TEST(Host, MemoryIsQueuedForToo) {
  Server scene(2);
  scene.ask(1, {0, 40 * kGiB}, 1h);
  const JobId second = scene.ask(1, {0, 40 * kGiB}, 1h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(second), 1h);
}

TEST(Host, AJobWithNoGpuIsNeverBehindOneThatWaitsForAGpu) {
  Server scene(1);
  scene.scheduler.set_cap(0, 1);
  scene.ask(1, {4}, 3h);
  scene.ask(1, {8}, 1h);
  const JobId first = scene.ask(0, {1}, 24h);
  scene.run_until(1h);
  const JobId second = scene.ask(0, {1}, 24h);
  scene.step();
  EXPECT_EQ(scene.start_of(first), 0h);
  EXPECT_EQ(scene.start_of(second), 1h);
}

TEST(Host, AJobWithGpusWaitsForOneOfAThousandWithout) {
  Server scene(1);
  for (int task = 0; task < 1000; ++task) scene.ask(0, {1}, 1h);
  scene.run_until(30min);
  EXPECT_EQ(scene.pool.leases.size(), 8);
  const JobId trainer = scene.ask(1, {7}, 1h, 1);
  scene.run_until(2h);
  EXPECT_EQ(scene.start_of(trainer), 1h);
}

TEST(Host, AJobThatAwaitsTheDriverKeepsItsProcessors) {
  Server scene(1);
  const JobId trainer = scene.ask(1, {8}, 1h);
  scene.ask(0, {1}, 1h);
  for (int pass = 0; pass < 3; ++pass)
    EXPECT_EQ(scene.scheduler.decide(scene.pool, scene.now).starts,
              std::vector<Start>({{trainer, {0}}}));
}

TEST(Host, UsersWithNoGpuShareTheProcessorsEvenly) {
  Server scene(1);
  for (int task = 0; task < 100; ++task) scene.ask(0, {1}, 60min + task * 1min);
  scene.run_until(30min);
  const JobId other = scene.ask(0, {1}, 1h, 1);
  scene.run_until(2h);
  EXPECT_EQ(scene.start_of(other), 61min);
}

TEST(Host, AWideJobWithNoGpuIsNotStarvedByJobsWithGpus) {
  Server scene(2);
  scene.ask(1, {2}, 1h, 1);
  const JobId wide = scene.ask(0, {8}, 1h);
  for (auto now = 30min; now < 5h; now += 30min) {
    scene.run_until(now);
    scene.ask(1, {2}, 1h, 1);
  }
  EXPECT_EQ(scene.start_of(wide), 1h);
}

TEST(Host, ProcessorsDoNotIdleBehindAJobWithNoLimit) {
  Server scene(1);
  scene.submit({.run = 100h, .host = {1}});
  scene.run_until(1h);
  const JobId wide = scene.ask(0, {8}, 1h);
  const JobId small = scene.ask(0, {1}, 1h, 1);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(small), 1h + scene.policy.first_earmark);
  EXPECT_EQ(scene.start_of(wide), 100h);
}

TEST(Host, FillerGivesUpItsProcessorsAndNoMoreOfItGoesThanMust) {
  Server scene(2);
  const JobId large =
      scene.submit({.request = {.count = 0}, .run = 9h, .preemptible = true, .host = {6}});
  const JobId small = scene.submit({.run = 9h, .preemptible = true, .host = {1}});
  scene.run_until(1h);
  const JobId job = scene.ask(1, {4}, 1h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(job), 1h + scene.policy.preempt_grace);
  EXPECT_EQ(scene.jobs.at(large).preemptions, 1);
  EXPECT_EQ(scene.jobs.at(small).preemptions, 0);
}

TEST(Cores, TheKernelsNotationGoesBothWays) {
  EXPECT_EQ(parse_cores("0-2,8\n"), Cores({0, 1, 2, 8}));
  EXPECT_EQ(format_cores({8, 2, 0, 1, 10, 11}), "0-2,8,10-11");
  for (const char* bad : {"a", "3-1", "-1", "1-", "0-999999999"})
    EXPECT_EQ(parse_cores(bad), Cores()) << bad;
}

TEST(Cores, AJobGetsWholeCoresNearEachOfItsGpus) {
  const Cores free{0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
  const Cores left = parse_cores("0-3,8-11");
  const Cores right = parse_cores("4-7,12-15");
  EXPECT_EQ(format_cores(choose_cores(free, {right}, 4)), "4-5,12-13");
  EXPECT_EQ(format_cores(choose_cores(free, {left, right}, 4)), "0,4,8,12");
  EXPECT_EQ(format_cores(choose_cores(free, {right}, 10)), "0,4-8,12-15");
  EXPECT_EQ(format_cores(choose_cores(free, {}, 2)), "0,8");
}

TEST(HostShares, WhatIsNotBookedIsDividedByGpus) {
  const auto shares = divide_host(
      {{kWholeGpu}, {2 * kWholeGpu}, {kWholeGpu, {16, 40'000'000}}, {0, {1}}, {kWholeGpu / 2}},
      {32, 120'000'000}, 5 * kWholeGpu);
  std::vector<std::pair<Weight, Bytes>> found;
  found.reserve(shares.size());
  for (const auto& [processors, ram] : shares) found.emplace_back(processors, ram / 1'000'000);
  EXPECT_EQ(found, decltype(found)({{1000, 20}, {2000, 40}, {2500, 40}, {156, 0}, {500, 10}}));
}

}  // namespace
}  // namespace gl
