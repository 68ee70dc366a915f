// What the daemon works out for the dashboard.

#include "model/use_series.h"
#include "protocol/codec.h"
#include "protocol/search_words.h"
#include "protocol/task_text.h"
#include "scene.h"
#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;
using protocol::Span;
using protocol::Spans;

void read(UseRecorder& recorder, Duration age, std::optional<int> busy, uint64_t memory = 0) {
  recorder.add(age, std::array{UseRecorder::Sample{busy, memory}});
}

TEST(UseRecorder, AWeekFitsAFewPointsWithTheMeanAndThePeak) {
  UseRecorder recorder({.gpus = {{3}}});
  for (int second = 0; second < 7 * 86'400; ++second)
    read(recorder, second * 1s, second < 300'000 ? second % 2 * 100 : 10, second == 5 ? 999 : 1);
  const UseSeries& series = recorder.series();
  EXPECT_EQ(series.step, 8192s);
  ASSERT_EQ(series.points(), 74U);
  const GpuUse& use = series.gpus[0];
  EXPECT_EQ(std::tie(use.utilization[0], use.utilization[20], use.utilization.back()),
            std::tuple(50, 50, 10));
  EXPECT_EQ(std::tie(use.memory_mib[0], use.memory_mib[1]), std::tuple(999U, 1U));
}

TEST(UseRecorder, ASlowRoundLeavesNoGapAndALongSilenceDoesAlsoOnceStored) {
  UseRecorder recorder({.gpus = {{0}}});
  read(recorder, 0s, 1);
  read(recorder, 3s, 2);
  read(recorder, 20s, 3);
  read(recorder, 21s, std::nullopt);
  std::vector<std::optional<int>> expected{1, 2, 2, 2};
  expected.resize(22);
  expected[20] = 3;
  const auto stored =
      protocol::decode_record<UseSeries>(protocol::encode_record(recorder.series()));
  EXPECT_EQ(stored.value().gpus[0].utilization, expected);
}

Span job_span(JobId id, Duration from, Duration to, std::optional<JobId> sweep = {}) {
  return {.from = from, .to = to, .jobs = 1, .job = id, .sweep = sweep, .uid = id % 2};
}

TEST(Spans, TasksInARowMergeButNotAcrossAGapOrAnotherJob) {
  Spans spans;
  for (const Span& next : {job_span(2, 0h, 1h, 1), job_span(4, 1h, 2h, 1), job_span(9, 2h, 3h),
                           job_span(5, 3h, 4h, 1), job_span(6, 5h, 6h, 1)})
    protocol::append_merged(spans, next, 0h);
  ASSERT_EQ(spans.size(), 4U);
  EXPECT_EQ(std::tie(spans[0].to, spans[0].jobs, spans[0].job, spans[0].sweep, spans[0].uid),
            std::tuple(2h, 2, std::nullopt, 1, 0U));
  EXPECT_EQ(spans[2].job, 5);
}

TEST(Spans, AWeekOfShortJobsMakesFewSpansThatLoseNoneAndDoNotOverlap) {
  constexpr int kJobs = 200'000;
  Spans spans;
  for (int i = 0; i < kJobs; ++i) {
    Span next = job_span(i, i * 3s, i * 3s + 2s);
    std::tie(next.shared, next.preemptible) = std::pair(i % 2 == 0, i % 3 == 0);
    protocol::append_merged(spans, next, kJobs * 3s);
  }
  EXPECT_LT(spans.size(), 200U);
  int jobs = spans[0].jobs;
  for (size_t i = 1; i < spans.size(); ++i) {
    jobs += spans[i].jobs;
    EXPECT_LE(spans[i - 1].to, spans[i].from);
  }
  EXPECT_EQ(jobs, kJobs);
  EXPECT_EQ(std::tie(spans[0].uid, spans.back().job), std::tuple(std::nullopt, kJobs - 1));
}

TEST(SearchWords, EachWordMustBeTheIdOrPartOfWhatIsShown) {
  const Task task{7, {"lr=0.01"}};
  const auto matches = [&](const char* text) {
    return protocol::SearchWords::parse(text).value().match({120, JobState::kFailed, "alice",
                                                             "codex", "Run-%{task.index}",
                                                             "train --epochs 35 #x", task});
  };
  for (const char* text :
       {"", "120", "#120", "Job 120", "35", "ALICE\trun-7", "lr=0.01 failed", "codex #x"})
    EXPECT_TRUE(matches(text)) << text;
  for (const char* text : {"12", "#35", "job 35", "held", "alice bob", "task.index"})
    EXPECT_FALSE(matches(text)) << text;
}

TEST(SearchWords, NeitherManyWordsNorAHugeFilledCommandMakeItLong) {
  EXPECT_FALSE(protocol::SearchWords::parse(join(Strings(51, "a"), " ")));
  const Task task{1, {"x=" + std::string(1000, 'v')}};
  EXPECT_LT(protocol::with_task_filled(join(Strings(400, "%{param.x}"), ""), 1, task).size(),
            3 * kLongestCommandText);
}

TEST(Newcomer, TheReviewKnowsWhomItWouldPass) {
  for (const Order order : {Order::kFifo, Order::kFair}) {
    Scene scene(4, order);
    for (int i = 0; i < 20; ++i) scene.add_plain(1, 1h, 1, 1000);
    scene.step();
    const std::vector<WaitEstimate> queue =
        scene.scheduler.review(scene.pool, scene.now, SIZE_MAX).queue;
    ASSERT_EQ(queue.size(), 16U);
    for (const WaitEstimate& one : queue) EXPECT_TRUE(one.yields_to_newcomer);
    EXPECT_EQ(scene.estimate(scene.add(1, 1h, 2)).place, 1);
  }
}

TEST(Newcomer, ItGoesBehindThoseWhoHoldLessThanTheirShare) {
  for (const Order order : {Order::kFifo, Order::kFair}) {
    Scene scene(4, order);
    scene.add(4, 1h, 1);
    scene.step();
    for (const JobId id : {scene.add(1, 1h, 2), scene.add(1, 1h, 3)})
      EXPECT_FALSE(scene.estimate(id).yields_to_newcomer);
    EXPECT_EQ(scene.estimate(scene.add(1, 1h, 4)).place, 3);
  }
}

}  // namespace
}  // namespace gl
