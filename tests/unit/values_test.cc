// Sizes, durations, GPU names and text, as people type and read them.

#include "base/units.h"
#include "model/gpu_ids.h"
#include "model/gpu_request.h"
#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

TEST(Size, IsReadAsTyped) {
  for (const auto& [text, bytes] :
       std::vector<std::pair<std::string, Bytes>>{{"80", 80'000'000'000},
                                                  {"40GB", 40'000'000'000},
                                                  {" 40 GiB ", 40 * kGiB},
                                                  {"512M", 512 * kMiB},
                                                  {"512mb", 512'000'000},
                                                  {"0.5g", kGiB / 2},
                                                  {"1Ti", 1024 * kGiB}}) {
    EXPECT_EQ(parse_size(text).value(), bytes) << text;
  }
  EXPECT_LE(parse_size("80").value(), 81559 * kMiB);
}

TEST(Size, NonsenseIsRefused) {
  for (const char* text :
       {"", "GB", "-1", "1e3", "nan", "1,5", "1.2.3", "4 0", "40 gigs", "9999999t"}) {
    EXPECT_TRUE(fails_with(parse_size(text), "is not a size")) << text;
  }
}

TEST(Duration, IsReadAsTyped) {
  for (const auto& [text, duration] :
       std::vector<std::pair<std::string, Duration>>{{"12", 12h},
                                                     {"0.5", 30min},
                                                     {"90m", 90min},
                                                     {"1h30m", 90min},
                                                     {"1H 30 min", 90min},
                                                     {"2d", 48h},
                                                     {"01:30:00", 90min},
                                                     {"1-12:00:05", 36h + 5s},
                                                     {"1.5s", 1500ms},
                                                     {"250ms", 250ms}}) {
    EXPECT_EQ(parse_duration(text).value(), duration) << text;
  }
}

TEST(Duration, AmbiguityAndNonsenseAreRefused) {
  EXPECT_TRUE(fails_with(parse_duration("1:30"), "hours or minutes"));
  EXPECT_TRUE(fails_with(parse_duration("99999999999999999999d"), "too long"));
  for (const char* text :
       {"", "h", "-1", "1h30", "30m1h", "1h1h", "1:60:00", "1:2:3:4", "::", "inf"}) {
    EXPECT_TRUE(fails_with(parse_duration(text), "is not a duration")) << text;
  }
}

TEST(Units, AreWrittenForPeople) {
  EXPECT_EQ(format_size(81559 * kMiB), "81,559 MiB");
  EXPECT_EQ(format_duration(0s), "0s");
  EXPECT_EQ(format_duration(90min + 5s), "1h30m");
  EXPECT_EQ(format_duration(48h + 5min), "48h5m");
  EXPECT_EQ(format_duration(171h + 5min), "7d3h");
}

TEST(Text, ControlCharactersAreShown) {
  EXPECT_EQ(printable("a\x1b[2J\n\t\x7f"), "a\\x1b[2J\\n\\t\\x7f");
  EXPECT_EQ(printable("caf\xc3\xa9 \xe8\xae\xad"), "caf\xc3\xa9 \xe8\xae\xad");
  EXPECT_EQ(printable("\xc2\x9b"), "\\x9b");
  EXPECT_EQ(printable("\xc0\x9b\xff\xe2\x80"), "\\xc0\\x9b\\xff\\xe2\\x80");
}

TEST(Text, IsShortenedByColumns) {
  EXPECT_EQ(shorten("abcdef", 6), "abcdef");
  EXPECT_EQ(shorten("abcdefg", 6), "abc...");
  EXPECT_EQ(shorten("\xe8\xae\xad\xe7\xbb\x83\xe8\xae\xad\xe7\xbb\x83", 6), "\xe8\xae\xad...");
  EXPECT_EQ(shorten("abc", 0), "");
}

TEST(Text, ShellWordsAreQuotedWhereNeeded) {
  EXPECT_EQ(shell_words({"sh", "-c", "echo 'hi'", ""}), R"(sh -c 'echo '\''hi'\''' '')");
}

TEST(Text, FingerprintsNeverChange) { EXPECT_EQ(fingerprint("a"), "af63dc4c8601ec8c"); }

TEST(PciAddress, EverySpellingGivesSysfs) {
  for (const char* text : {"00000000:8F:00.0", "0000:8f:00.0", "8f:00.0"}) {
    EXPECT_EQ(normal_pci_address(text), "0000:8f:00.0");
  }
  EXPECT_EQ(normal_pci_address("00000008:01:00.0"), "0008:01:00.0");
  for (const char* text : {"", "1.2.3", "8f:00", "100:00.0", "8f:00.8"}) {
    EXPECT_EQ(normal_pci_address(text), std::nullopt) << text;
  }
}

TEST(GpuRequest, IdsBecomeUuidsInTheirOrder) {
  const Gpu first = make_gpu(0);
  const Gpu second = make_gpu(1);
  const std::array pool{&first, &second};
  const GpuRequest request =
      resolve_request({.ids = {"11:00.0", "gpu-0000"}}, pool, "here").value();
  EXPECT_EQ(request.ids, (Strings{second.names.uuid, first.names.uuid}));
  EXPECT_EQ(request.count, 2);
}

TEST(GpuRequest, CountsOnlyGpusThatAreLargeEnough) {
  const Gpu small = make_gpu(0, 24 * kGiB);
  const Gpu large = make_gpu(1);
  Gpu unknown = make_gpu(2);
  unknown.memory_total.reset();
  const std::array<const Gpu*, 3> pool{&small, &large, &unknown};
  EXPECT_TRUE(resolve_request({.count = 2, .memory = 40 * kGiB}, pool, "here"));
  EXPECT_TRUE(
      fails_with(resolve_request({.count = 3, .memory = 40 * kGiB}, pool, "here"), "only 2 GPUs"));
  EXPECT_TRUE(
      fails_with(resolve_request({.ids = {"0"}, .memory = 40 * kGiB}, pool, "here"), "GPU 0 has"));
}

}  // namespace
}  // namespace gl
