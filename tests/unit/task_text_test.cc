// How tasks, and what users type, are put into words.

#include "protocol/task_text.h"

#include "base/spelling.h"
#include "support.h"
#include "term/flag_hints.h"

namespace gl {
namespace {

TEST(TaskText, OnlyTheTasksOwnPlaceholdersAreFilled) {
  const Task task{3, {"lr=0.1", "lr2=a b"}};
  EXPECT_EQ(protocol::with_task_filled("%{job.id}/%{task.index} %{param.lr2}", 7, task), "7/3 a b");
  for (const char* text : {"%%{param.lr}", "%{param.l}", "%{gpu.local}", "%{param.lr", "100%"})
    EXPECT_EQ(protocol::with_task_filled(text, 7, task), text);

  Spec spec{.script = {.arguments = {"train", "%{param.lr}", "%{param.lr2}"}}};
  spec.command = shell_words(spec.script.arguments);
  EXPECT_EQ(protocol::filled_command(spec, 7, task), "train 0.1 'a b'");
  EXPECT_EQ(protocol::filled_command(spec, 7, {}), "");
}

TEST(TaskText, AFailureIsToldByItsException) {
  const auto told = [](std::string_view errors) {
    return protocol::failed_task({.state = JobState::kFailed}, errors).last_error;
  };
  EXPECT_EQ(told("10%\r20%\nValueError: bad\nwandb: done\n"), "ValueError: bad");
  EXPECT_EQ(told("10%\rsegfault\r\ngpu-lease: stopping 1 process\n"), "segfault");
  EXPECT_EQ(told("ValueError: old\ngpu-lease: attempt 2 begins\n"), "");
}

TEST(Hints, AreGivenOnlyWhenOneCandidateFits) {
  const Strings known{"--gpus", "--num", "--time", "--tail", "--after", "--after-any", "-c"};
  EXPECT_EQ(sure_match("--gpu", known), "--gpus");
  EXPECT_EQ(sure_match("--TIME", known), "--time");
  EXPECT_EQ(sure_match("--afterany", known), "--after-any");
  for (const char* typed : {"--cpus", "--mem", "-g", "--aft", "--name", "--", ""}) {
    EXPECT_EQ(sure_match(typed, known), std::nullopt) << typed;
  }
  EXPECT_EQ(cli::hint_for_flag("--mem", known), std::nullopt);
  EXPECT_EQ(cli::hint_for_flag("--gres", known), "for Slurm's flag, use --gpus N");
}

TEST(Text, IsBrokenAndCutAtSpaces) {
  EXPECT_EQ(wrapped("one two /a/long/path x", 7), (Strings{"one two", "/a/long/path", "x"}));
  EXPECT_EQ(shorten_start("python train.py --lr 0.1", 14), "... --lr 0.1");
  EXPECT_EQ(shorten_start("short", 14), "short");
}

TEST(Durations, SlurmsFormsBeginWithDays) {
  using namespace std::chrono_literals;
  EXPECT_EQ(parse_duration("2-3").value(), 51h);
  EXPECT_EQ(parse_duration("2-03:30").value(), 51h + 30min);
  for (const char* text : {"2-", "-3", "2-3:60", "2-3:4:5:6", "1e-3", "2-3h"}) {
    EXPECT_TRUE(fails_with(parse_duration(text), "is not a duration")) << text;
  }
}

}  // namespace
}  // namespace gl
