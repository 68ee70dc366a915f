// Sweeps, times, and what the supervisor and the notifier make of a job's text.

#include "launch/memory_notes.h"
#include "launch/shell_line.h"
#include "model/sweep_plan.h"
#include "notify/mail_text.h"
#include "protocol/codec.h"
#include "support.h"
#include "term/times.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

std::string describe(const SweepPlan& plan) {
  return join(expand_sweep(plan).value(), "; ", [](const Task& task) {
    return formatted("{} {}", task.index.value_or(-1), join(task.params, " "));
  });
}

TEST(Sweep, CombinesIndicesAndValues) {
  EXPECT_EQ(describe({"1, 4-8:2"}), "1 ; 4 ; 6 ; 8 ");
  EXPECT_EQ(describe({"", {"a=1,2", "b=x=y"}}), "0 a=1 b=x=y; 1 a=2 b=x=y");
  EXPECT_EQ(describe({"7", {"a=1,2"}}), "7 a=1; 7 a=2");
  EXPECT_EQ(describe({"2147483647"}), "2147483647 ");
}

TEST(Sweep, MistakesAndExcessAreRefused) {
  for (const char* array : {",", "-1", "1-", "a", "1-5:0", "1-2-3"}) {
    EXPECT_TRUE(fails_with(expand_sweep({array}), "not a list")) << array;
  }
  EXPECT_TRUE(fails_with(expand_sweep({"1-3,2"}), "2 twice"));
  EXPECT_TRUE(fails_with(expand_sweep({"", {"a=1", "a=2"}}), "given twice"));
  EXPECT_TRUE(fails_with(expand_sweep({"1-10000", {"a=1,2"}}), "more than 10000"));
}

TEST(BeginTime, IsReadInLocalTime) {
  const Duration noon = cli::parse_past_time("2030-01-31 12:00", {}).value();
  for (const auto& [text, moment] :
       std::vector<std::pair<std::string, std::string>>{{"22:00", "01-31 22:00"},
                                                        {"9:30", "02-01 09:30"},
                                                        {"Tomorrow 13:00", "02-01 13:00"},
                                                        {"2030-03-01T08:00", "03-01 08:00"},
                                                        {"now + 90m", "01-31 13:30"},
                                                        {"Thursday 9:00", "02-07 09:00"},
                                                        {"thu at 2:30 PM", "01-31 14:30"},
                                                        {"fri, 9am", "02-01 09:00"},
                                                        {"monday", "02-04 00:00"},
                                                        {"today 18:00", "01-31 18:00"},
                                                        {"2h", "01-31 14:00"}}) {
    EXPECT_EQ(cli::local_time(cli::parse_future_time(text, noon).value(), "%m-%d %R"), moment);
  }
  for (const char* text : {"", "9", "25:00", "2030-02-30", "01/02/2030", "thursday 9", "t 9:00"}) {
    EXPECT_TRUE(fails_with(cli::parse_future_time(text, noon), "is not a time")) << text;
  }
}

TEST(ShellLine, BareShellsAndReplsNeedATerminal) {
  for (const char* line : {"bash", "bash;\n", "/usr/bin/python3.11", "python -u -i w.py",
                           "A=1 python3", "cd x || exit; exec zsh -l", "ipython --no-banner"}) {
    EXPECT_TRUE(launch::needs_terminal({{line}, true})) << line;
  }
  for (const char* line :
       {"bash run.sh", "python train.py -i data", "python -m http.server", "python -V",
        "curl x | bash", "python < a.py", "bash &", "rebash", ";"}) {
    EXPECT_FALSE(launch::needs_terminal({{line}, true})) << line;
  }
}

TEST(MemoryNote, TellsTheGpuFromTheHost) {
  EXPECT_EQ(launch::memory_note("RESOURCE_EXHAUSTED: Out of memory", 1, false),
            "it ran out of GPU memory");
  EXPECT_EQ(launch::memory_note("what(): std::bad_alloc", 134, false), "it ran out of host memory");
  EXPECT_NE(launch::memory_note("", 137, true).find("host memory"), std::string::npos);
  EXPECT_EQ(launch::memory_note("", 137, false), "");
  EXPECT_EQ(launch::memory_note("ValueError", 1, true), "");
}

TEST(Mail, HasShortAsciiLinesAndOnlyOurHeaders) {
  const std::string text =
      notify::mail_text({.recipient = "a@b",
                         .mail = {.from = "c@d"},
                         .subject = "\xc3\xa9\r\nBcc: e@f" + std::string(300, 's'),
                         .body = std::string(300, 'x') + "\xc3\xa9 \n"},
                        0);
  for (const std::string& line : split(text, "\r\n")) {
    EXPECT_TRUE(line.size() <= 78 && is_plain_ascii(line) && !line.starts_with("Bcc")) << line;
  }
  EXPECT_TRUE(text.ends_with("=C3=A9=20\r\n"));
}

TEST(Context, KeepsEveryByte) {
  std::string bytes;
  for (int byte = 1; byte < 256; ++byte) bytes += static_cast<char>(byte);
  const Context context{{1, 2, {3}, {{~uint64_t{0}, 4}}}, {bytes, bytes.substr(0, 127)}};
  const Context back = protocol::decode_record<Context>(protocol::encode_record(context)).value();
  EXPECT_EQ(back.environment, context.environment);
  EXPECT_EQ(back.identity.limits.at(0).soft, ~uint64_t{0});
}

}  // namespace
}  // namespace gl
