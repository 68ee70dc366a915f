#include <gtest/gtest.h>

#include "launch/file_pattern.h"
#include "lookalike/allocation.h"
#include "lookalike/columns.h"
#include "lookalike/job_list.h"
#include "lookalike/job_variables.h"
#include "lookalike/script.h"
#include "lookalike/values.h"
#include "term/times.h"

namespace gl::lookalike {
namespace {

using namespace std::chrono_literals;

Given flags(std::string_view line) {
  return sbatch_command().syntax.parse(split(line, " ")).value();
}

/// Tasks, processors that are booked, GPUs and MiB.
std::string booked(std::string_view line) {
  const auto shape = read_shape(flags(line));
  if (!shape) return shape.error().message;
  Spec spec;
  shape->book(spec);
  return formatted("{} {} {} {}", shape->tasks, spec.host.cpus, spec.gpus.count,
                   spec.host.ram / kMiB);
}

TEST(SlurmValues, TimeLimitsHaveSlurmsPlacesAndWholeMinutes) {
  EXPECT_EQ(parse_time_limit("90"), 90min);
  EXPECT_EQ(parse_time_limit("2:01"), 3min);
  EXPECT_EQ(parse_time_limit("48:00:00"), 48h);
  EXPECT_EQ(parse_time_limit("1-2"), 26h);
  EXPECT_EQ(parse_time_limit("1-2:30"), 26h + 30min);
  EXPECT_EQ(parse_time_limit("0"), kUnlimited);
  for (const char* bad : {"", "2h", "1.5", "1:2:3:4", "1:2-3", "1-", "1--2", "1-2-3", ":5"})
    EXPECT_EQ(parse_time_limit(bad), std::nullopt) << bad;
}

TEST(SlurmValues, SizesAreBinaryAndABareOneIsMiB) {
  EXPECT_EQ(parse_memory("4000"), 4000 * kMiB);
  EXPECT_EQ(parse_memory("16GB"), 16 * kGiB);
  EXPECT_EQ(parse_memory("2048k"), 2 * kMiB);
  for (const char* bad : {"", "G", "1.5G", "4B", "4000000000T"})
    EXPECT_EQ(parse_memory(bad), std::nullopt) << bad;
}

TEST(SlurmValues, ATimeOfDayIsTheNextOneOnlyForAStart) {
  const Duration now = cli::midnight(1'800'000'000s, 0) + 15h;
  EXPECT_EQ(parse_moment("now+90", now, true), now + 90s);
  EXPECT_EQ(parse_moment("now-2days", now, false), now - 48h);
  EXPECT_EQ(parse_moment("4PM", now, true), now + 1h);
  EXPECT_EQ(parse_moment("noon", now, true), now + 21h);
  EXPECT_EQ(parse_moment("12:00", now, false), now - 3h);
  EXPECT_EQ(parse_moment(cli::local_time(now, "%FT%T"), {}, true), now);
  EXPECT_EQ(parse_moment("now+1fortnight", now, true), std::nullopt);
}

TEST(SlurmValues, HostListsExpandWithinABound) {
  EXPECT_EQ(expand_hosts("r[1-2]n[09,10]"), (Strings{"r1n09", "r1n10", "r2n09", "r2n10"}));
  for (const char* bad : {"a[1-", "a[2-1]", "a[1-4000000000]", "a[1-999]b[1-999]"})
    EXPECT_EQ(expand_hosts(bad), std::nullopt) << bad;
}

TEST(SlurmShape, TasksAndGpusFollowFromEachOther) {
  EXPECT_EQ(booked(""), "1 1 0 0");
  EXPECT_EQ(booked("--gres=gpu -n4"), "4 0 1 0");
  EXPECT_EQ(booked("--gpus=4 --gpus-per-task=2 -c3 --mem-per-cpu=1G"), "2 6 4 6144");
  EXPECT_EQ(booked("-n5 --ntasks-per-gpu=2 --cpus-per-gpu=4 --mem-per-gpu=100"), "5 12 3 300");
  EXPECT_EQ(booked("--tasks-per-node=8 -c2 -O --mem=1G --mem=0"), "8 2 0 0");
  EXPECT_TRUE(booked("-n4 --gpus-per-task=1 --gpus=2").starts_with("4 tasks need 4 GPUs"));
}

TEST(SlurmShape, AGpusTypeIsAModelOrASlice) {
  Spec spec;
  read_shape(flags("--gres=gpu:a100:2"))->book(spec);
  read_shape(flags("-G 1g.10gb:1"))->book(spec);
  EXPECT_EQ(spec.gpus.model, "a100");
  EXPECT_EQ(spec.gpus.mig, "1g.10gb");
}

TEST(SlurmScript, DirectivesEndAtTheFirstCommandAndExpandNothing) {
  const auto given = read_directives(
      "#!/bin/sh\n#SBATCH -J 'a #'\\ $B # -t 1\n  #SBATCH -t 2\n\n#SBATCH\t-n2\n:\n#SBATCH -t 3",
      sbatch_command().syntax);
  EXPECT_EQ(given->text("job-name"), "a # $B");
  EXPECT_EQ(given->text("ntasks"), "2");
  EXPECT_FALSE(given->has("time"));
}

TEST(SlurmScript, AnExportedValueKeepsItsQuotedCommas) {
  Strings environment{"A=1", "B=2", "HOME=/h"};
  EXPECT_EQ(apply_export(flags("--export=B,PATH,C='x,y',D=[1,2]"), environment),
            (Strings{"C=x,y", "D=[1,2]"}));
  EXPECT_EQ(environment, (Strings{"B=2", "HOME=/h"}));
}

TEST(SlurmNames, AJobIsNamedWithItsTasks) {
  const auto names = parse_job_names({"3,12_[1-2,7%4]", "5_*"}).value();
  ASSERT_EQ(names.size(), 3);
  EXPECT_EQ(names[1].indices, (std::set{1, 2, 7}));
  EXPECT_TRUE(names[2].indices.empty());
  for (const char* bad : {"12_", "12_[]", "x", "-1", "12.batch"})
    EXPECT_FALSE(parse_job_names({bad})) << bad;
}

TEST(SlurmNames, FilePatternsPadNumbersAndLeaveTheRest) {
  const launch::PatternValues values{7, 5, 12, "%j", "ann", "node", 1, 3};
  EXPECT_EQ(launch::fill_file_pattern("%A_%4a.%J.%x.%2u.%q.%%j.%", values),
            "5_0012.7.1.%j.ann.%q.%j.%");
  EXPECT_EQ(launch::fill_file_pattern("a\\%j", values), "a%j");
  EXPECT_EQ(launch::fill_file_pattern("%A_%a.%s", {7}), "7_4294967294.batch");
}

TEST(SlurmColumns, ACellIsCutBetweenCharacters) {
  EXPECT_EQ(fit_cell("日本語", 5, false), "日本 ");
  EXPECT_EQ(fit_cell("abcdef", 4, true, "+"), "abc+");
  EXPECT_EQ(fit_cell("é", 3, true, "+"), "  é");
}

}  // namespace
}  // namespace gl::lookalike
