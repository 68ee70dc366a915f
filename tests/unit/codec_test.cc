#include "protocol/codec.h"

#include "support.h"

namespace gl::protocol {
namespace {

TEST(Codec, ARequestSurvivesTheWire) {
  const RunRequest sent{{{.gpus = {.count = 2, .ids = {"3", "1"}, .memory = 40 * kGiB},
                          .name = "line\nbreak",
                          .leftovers = Leftovers::kStop},
                         {.time_limit = Duration(1500)}}};
  const std::string line = encode_request(sent);
  EXPECT_EQ(line.find('\n'), line.size() - 1);
  const auto received = std::get<RunRequest>(decode_request(line).value());
  EXPECT_EQ(received.job, sent.job);
}

TEST(Codec, TheGoToolsLinesAreExact) {
  EXPECT_EQ(encode_reply(LeaseReply{"lease-7", {0, 1}}),
            "{\"ok\":true,\"lease\":\"lease-7\",\"ids\":[0,1]}\n");
  EXPECT_EQ(encode_reply(LeaseTable{}), "{\"ok\":true,\"leases\":{}}\n");
}

TEST(Codec, ABadFieldIsNamed) {
  EXPECT_TRUE(fails_with(decode_request(R"({"action":"lease","ids":[0,"x"]})"), "'ids'"));
  EXPECT_TRUE(fails_with(decode_request(R"({"action":"lease","count":2147483648})"), "'count'"));
  EXPECT_TRUE(
      fails_with(decode_request(R"({"action":"run","memory_bytes":-1})"), "'memory_bytes'"));
  EXPECT_TRUE(
      fails_with(decode_request(R"({"action":"run","time_limit_s":1e300})"), "'time_limit_s'"));
}

TEST(Codec, WhatALaterReleaseAddsIsTolerated) {
  EXPECT_FALSE(decode_event(R"({"ok":true,"event":"novel"})").value());
  const auto refused = decode_reply<JobView>(R"({"ok":false,"code":"novel","error":"no"})");
  EXPECT_EQ(refused.error().message, "no");
  EXPECT_EQ(refused.error().code, Code::kInternal);
}

TEST(Codec, EveryErrorCodeHasItsOwnName) {
  for (const std::string_view name : names_of(Code{})) {
    const Code code = from_name<Code>(name).value_or(Code::kInternal);
    EXPECT_EQ(name_of(decode_reply<JobView>(encode_error({code, ""})).error().code), name);
  }
  EXPECT_EQ(name_of(Code::kCancelled), "cancelled");
}

}  // namespace
}  // namespace gl::protocol
