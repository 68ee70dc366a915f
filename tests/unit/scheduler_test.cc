#include "sched/scheduler.h"

#include "scene.h"
#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

/// Each string has the digit of a GPU's link to every GPU.
std::vector<Gpu> linked_gpus(const Strings& links) {
  auto gpus = Model::plain_gpus(static_cast<int>(links.size()));
  for (size_t i = 0; i < links.size(); ++i) gpus[i].links = links[i];
  return gpus;
}

TEST(Backfill, OnlyJobsThatEndInTimeGoFirst) {
  Scene scene(2);
  scene.add(1, 2h);
  const JobId wide = scene.add(2, 1h);
  const JobId too_long = scene.add(1, 3h);
  const JobId brief = scene.add(1, 2h);
  scene.step();
  EXPECT_EQ(scene.start_of(brief), 0h);
  EXPECT_EQ(scene.estimate(wide).promise, 2h);
  EXPECT_EQ(scene.estimate(wide).start, 2h);
  EXPECT_FALSE(scene.estimate(too_long).promise);
  EXPECT_EQ(scene.estimate(too_long).start, 3h);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(wide), 2h);
  EXPECT_EQ(scene.start_of(too_long), 3h);
}

TEST(Backfill, TheExampleAboveThePassIsTrue) {
  Scene scene(4);
  scene.add(2, 3h);
  scene.step();
  const JobId small = scene.add(1, 1h);
  const JobId wide = scene.add(4, 8h);
  scene.add(1, 5h);
  const JobId brief = scene.add(1, 2h);
  const Decisions decisions = scene.step();
  EXPECT_EQ(decisions.starts, (std::vector<Start>{{small, {2}}, {brief, {3}}}));
  EXPECT_EQ(decisions.first, wide);
  EXPECT_EQ(decisions.first_starts_by, 3h);
}

TEST(Backfill, AReviewMakesNoPromise) {
  Scene scene(2);
  scene.add(1, 2h);
  scene.step();
  const JobId wide = scene.add(2, 1h);
  EXPECT_EQ(scene.estimate(wide).start, 2h);
  EXPECT_EQ(scene.scheduler.promised(), 0);
  scene.step();
  EXPECT_EQ(scene.scheduler.promised(), wide);
}

TEST(Backfill, ALongJobMayHaveTheGpusThatTheFirstCanSpare) {
  Scene scene(4);
  scene.add(2, 2h);
  scene.add(3, 1h);
  const JobId spared = scene.add_unlimited(1, 99h);
  const JobId next = scene.add_unlimited(1, 99h);
  scene.step();
  EXPECT_EQ(scene.start_of(spared), 0h);
  EXPECT_EQ(scene.estimate(next).verdict, Verdict::kBehind);
}

TEST(Backfill, NoGpuIdlesForASuspendedOrHopelessWaiter) {
  Scene scene(3);
  scene.pool.gpus[0].usable = false;
  scene.add(1, 1h);
  const JobId hopeless = scene.add(3, 1h);
  const JobId suspended = scene.add(2, 1h);
  const JobId last = scene.add(1, 9h);
  scene.scheduler.set_suspended(suspended, true);
  scene.step();
  EXPECT_EQ(scene.start_of(last), 0h);
  EXPECT_EQ(scene.estimate(hopeless).verdict, Verdict::kGpusUnavailable);
  EXPECT_EQ(scene.estimate(hopeless).start, std::nullopt);
}

TEST(Backfill, AJobMayBeExtendedUpToThePromise) {
  Scene scene(3);
  const JobId early = scene.add(1, 1h);
  const JobId late = scene.add(1, 3h);
  const JobId last = scene.add(1, 5h);
  const JobId waiter = scene.add(2, 1h);
  scene.step();
  EXPECT_EQ(scene.scheduler.leeway(scene.pool, early, {}), std::pair(Duration(2h), waiter));
  EXPECT_EQ(scene.scheduler.leeway(scene.pool, late, {}).first, 0h);
  EXPECT_EQ(scene.scheduler.leeway(scene.pool, last, {}).first, kNever);
}

TEST(Holds, AStreamOfUnlimitedJobsDoesNotStarveAWideOne) {
  for (const Duration length : {Duration(5s), Duration(10min), Duration(3h)}) {
    Scene scene(8);
    for (int i = 0; i < 8; ++i) scene.add_unlimited(1, length * (i + 1) / 8);
    scene.step();
    const JobId wide = scene.add_unlimited(8, 1h);
    for (int i = 0; i < 500; ++i) scene.add_unlimited(1, length);
    scene.run_until(kNever);
    EXPECT_LE(scene.start_of(wide), length * 6);
  }
}

TEST(Holds, GpusIdleOnceBehindAServer) {
  Scene scene(4);
  scene.add_unlimited(1, 72h);
  std::vector<JobId> wide;
  wide.reserve(50);
  for (int i = 0; i < 50; ++i) wide.push_back(scene.add_unlimited(4, 1h));
  const JobId first = scene.add_unlimited(1, 3min);
  for (int i = 1; i < 6000; ++i) scene.add_unlimited(1, 3min);
  scene.run_until(2min);
  EXPECT_EQ(scene.estimate(wide[0]).gives_way, GivesWay::kToLongRunning);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(first), 1min);
  EXPECT_EQ(scene.start_of(first + 3000), 1min + 1000 * 3min);
  EXPECT_LE(scene.start_of(wide[0]), 72h + 3min);
}

TEST(Priority, ReordersOwnJobsAndPassesNobodyElse) {
  Scene scene(1);
  scene.add(1, 1h);
  scene.step();
  const JobId low = scene.add(1, 1h, 1);
  const JobId other = scene.add(1, 1h, 2);
  scene.step();
  const JobId high = scene.submit({.uid = 1, .limit = 1h, .run = 1h, .priority = 5});
  const JobId eager = scene.submit({.uid = 3, .limit = 1h, .run = 1h, .priority = 99});
  EXPECT_EQ(scene.estimate(low).place, 3);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(high), 1h);
  EXPECT_EQ(scene.start_of(other), 2h);
  EXPECT_EQ(scene.start_of(low), 3h);
  EXPECT_EQ(scene.start_of(eager), 4h);
}

TEST(Fair, OneJobBehindFiveHundredGetsTheNextGpu) {
  for (const Duration when : {Duration(90min), Duration(100h + 30min)}) {
    for (const UserId uid : {0, 1}) {
      Scene scene(2, Order::kFair);
      for (int i = 0; i < 500; ++i) scene.add(1, 1h);
      scene.run_until(when);
      const JobId one = scene.submit({.uid = uid, .agent = "other", .limit = 24h, .run = 1h});
      EXPECT_EQ(scene.estimate(one).place, 1);
      scene.run_until(kNever);
      EXPECT_EQ(scene.start_of(one), when + 30min);
    }
  }
}

TEST(Fair, ShortJobsGoFirstUntilALongOneHasAged) {
  Scene scene(1, Order::kFair);
  const JobId lengthy = scene.add(1, 24h);
  for (int hour = 0; hour < 200; ++hour) {
    scene.add(1, 1h);
    scene.run_until(scene.now + 1h);
  }
  EXPECT_EQ(scene.start_of(lengthy), scene.policy.patience);
}

TEST(Fair, AHeavyUserIsNotStarvedByNewcomers) {
  Scene scene(1, Order::kFair);
  scene.shares.add({0, ""}, {1e12, {}});
  const JobId heavy = scene.add(1, 1h);
  for (UserId uid = 1; uid < 200; ++uid) {
    scene.add(1, 1h, uid);
    scene.run_until(scene.now + 1h);
  }
  EXPECT_EQ(scene.start_of(heavy), scene.policy.patience);
}

TEST(Fair, AStuckJobDoesNotKeepItsOwnersOthersFromAgeing) {
  Scene scene(2, Order::kFair);
  scene.pool.gpus[1].usable = false;
  scene.shares.add({0, ""}, {1e12, {}});
  scene.add(2, 1h);
  const JobId heavy = scene.add(1, 1h);
  for (UserId uid = 1; uid < 200; ++uid) {
    scene.add(1, 1h, uid);
    scene.run_until(scene.now + 1h);
  }
  EXPECT_EQ(scene.start_of(heavy), scene.policy.patience);
}

TEST(Fair, ARequestThatDoesNotWaitGivesNoKeptGpuAway) {
  Scene scene(2, Order::kFair);
  scene.add(1, 1h);
  scene.run_until(1min);
  const JobId wide = scene.add(2, 1h);
  scene.add(1, 20h);
  scene.submit({.uid = 1, .request = {.ids = {"GPU-0"}}, .waits = false});
  const Decisions decisions = scene.step();
  EXPECT_EQ(decisions.first, wide);
  EXPECT_TRUE(decisions.starts.empty());
}

TEST(Caps, OwnShortJobsMayBackfillAheadOfAPromise) {
  Scene scene(4);
  scene.scheduler.set_cap(1, 4);
  scene.submit({.limit = 5h, .run = 1min});
  const JobId wide = scene.add(4, 1h, 1);
  const JobId brief = scene.add(1, 5min, 1);
  scene.add(1, 9h, 2);
  scene.run_until(kNever);
  EXPECT_EQ(scene.start_of(brief), 0h);
  EXPECT_EQ(scene.start_of(wide), 5min);
}

TEST(Fair, GpuTimeHalvesWithEachHalfLife) {
  FairShare shares;
  shares.set_half_life(2h);
  shares.add({7, "a"}, {800, 1h});
  shares.add({7, "b"}, {100, 3h});
  EXPECT_DOUBLE_EQ(shares.of({7, "a"}, 5h), 200);
  EXPECT_DOUBLE_EQ(shares.of(7, 5h), 250);
  EXPECT_NEAR(shares.accrued(2 * kWholeGpu, {}, 1s), 2000, 1);
  EXPECT_EQ(shares.prune(100h).size(), 2);
}

TEST(Caps, AJobOverItsOwnersLimitBlocksNobody) {
  Scene scene(4);
  scene.scheduler.set_cap(1, 2);
  scene.add(1, 5h, 1);
  const JobId over = scene.add(2, 1h, 1);
  const JobId other = scene.add(3, 1h, 2);
  scene.step();
  EXPECT_EQ(scene.start_of(other), 0h);
  EXPECT_EQ(scene.estimate(over).verdict, Verdict::kOverLimit);
  EXPECT_EQ(scene.estimate(over).start, 5h);
}

TEST(Caps, OwnSmallJobsDoNotKeepALargeOneOverTheLimitForEver) {
  Scene scene(4);
  scene.scheduler.set_cap(0, 2);
  scene.add(1, 30min);
  const JobId large = scene.add(2, 1h);
  for (int i = 0; i < 400; ++i) scene.add(1, 1h);
  scene.run_until(kNever);
  EXPECT_LE(scene.start_of(large), scene.policy.patience + 1h);
}

TEST(Placement, NamedGpusComeInTheOrderAsked) {
  EXPECT_EQ(Scene(3).place({.count = 2, .ids = {"GPU-2", "GPU-0"}}), (Gpus{2, 0}));
}

TEST(Placement, SingleJobsLeaveLinkedPairsWhole) {
  Scene scene(linked_gpus({"05550555", "50555055", "55055505", "55505550", "05550555", "50555055",
                           "55055505", "55505550"}));
  for (const size_t gpu : {0, 4, 1, 5}) EXPECT_EQ(scene.place({}), Gpus{gpu});
  EXPECT_EQ(scene.place({.count = 2}), (Gpus{2, 6}));
  EXPECT_EQ(scene.place({.count = 2}), (Gpus{3, 7}));
}

TEST(Placement, NvlinkBeatsASwitchWhichBeatsANumaNode) {
  Scene scene(
      linked_gpus({"0555455", "5055515", "5505550", "5550555", "4555055", "5155505", "5505550"}));
  EXPECT_EQ(scene.place({.count = 2}), (Gpus{2, 6}));
  EXPECT_EQ(scene.place({.count = 2}), (Gpus{1, 5}));
  EXPECT_EQ(scene.place({.count = 2}), (Gpus{0, 4}));
}

TEST(Placement, OneModelAndTheSmallestThatFits) {
  auto gpus = Model::plain_gpus(5);
  for (const auto& [index, model, size] : {std::tuple{0, "NVIDIA H200", 141},
                                           {1, "NVIDIA A10", 24},
                                           {2, "NVIDIA A100-SXM4", 40},
                                           {3, "NVIDIA H200", 141},
                                           {4, "NVIDIA GH200", 96}}) {
    gpus[index].model = model;
    gpus[index].memory_total = size * kGiB;
  }
  EXPECT_EQ(Scene(gpus).place({}), Gpus{1});
  EXPECT_EQ(Scene(gpus).place({.memory = 30 * kGiB}), Gpus{2});
  EXPECT_EQ(Scene(gpus).place({.count = 2}), (Gpus{0, 3}));
  EXPECT_EQ(Scene(gpus).place({.model = "h200"}), Gpus{0});
  EXPECT_EQ(Scene(gpus).place({.model = "A100"}), Gpus{2});
}

TEST(Placement, SharersArePackedAndNeverJoinAnExclusiveJob) {
  Scene scene(3);
  const auto share = [&](Bytes gib) { return scene.place({.memory = gib * kGiB, .share = true}); };
  EXPECT_EQ(scene.place({}), Gpus{0});
  EXPECT_EQ(share(30), Gpus{1});
  EXPECT_EQ(share(60), Gpus{2});
  EXPECT_EQ(share(15), Gpus{2});
  EXPECT_EQ(share(40), Gpus{1});
  EXPECT_EQ(share(10), Gpus{});
}

}  // namespace
}  // namespace gl
