// Times, sizes and lists as Slurm reads and writes them.
#pragma once

#include "base/text.h"
#include "base/units.h"

namespace gl::lookalike {

/// What stands for --time=0 and UNLIMITED.
constexpr Duration kUnlimited = kLongestDuration;

/// M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, rounded up to a minute.
std::optional<Duration> parse_time_limit(std::string_view text);

/// A bare number is MiB, and K, M, G and T are binary, with or without a B.
std::optional<Bytes> parse_memory(std::string_view text);

/// "now+2hours", "now-60" (seconds), "16:00", "4pm", "noon", "tomorrow", "2027-01-31T16:00" or
/// "01/31/27". A time of day that has passed is tomorrow's if the moment is to be `ahead`.
std::optional<Duration> parse_moment(std::string_view text, Duration now, bool ahead);

/// "a[1-2],b" as a1, a2 and b.
std::optional<Strings> expand_hosts(std::string_view text);

/// Splits at the commas that are not in brackets or quotes.
Strings split_list(std::string_view text);

/// "1:05", "1:30:00", "1-02:00:00".
std::string short_clock(Duration length);
/// "00:01:05", "1-02:00:00".
std::string long_clock(Duration length);
/// "2027-01-31T16:00:00", or as SLURM_TIME_FORMAT says.
std::string format_moment(std::optional<Duration> moment, const char* if_none = "Unknown");
/// The units of memory, each 1024 times the one before.
constexpr std::string_view kMemoryUnits = "KMGTP";
/// "100M", "1G"; or in one of those units, "0.10G".
std::string format_memory(uint64_t mib, std::optional<char> unit = std::nullopt);

/// This machine's name, up to its first dot.
std::string node_name();

constexpr const char* kDefaultPartition = "main";
constexpr const char* kClusterName = "gpu-lease";

}  // namespace gl::lookalike
