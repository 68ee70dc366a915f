#include "os/mark.h"

#include <sys/resource.h>

#include <random>
#include <utility>

#include "os/files.h"
#include "os/process.h"

namespace gl::os {
namespace {

int newest_pid() {
  const Strings fields = split(read_file("/proc/loadavg").value_or(""), " \n");
  return fields.empty() ? 0 : to_integer<int>(fields.back()).value_or(0);
}

}  // namespace

// 52 bits, so that any JSON reader keeps it exact, with the top one set to stand out from limits.
constexpr uint64_t kLowestMark = uint64_t{1} << 51U;

bool could_be_mark(uint64_t mark) { return mark >= kLowestMark && mark < 2 * kLowestMark; }

uint64_t new_mark() {
  static std::random_device source;
  static std::mt19937_64 generator((uint64_t{source()} << 32U) | source());
  return kLowestMark + generator() % kLowestMark;
}

bool set_own_mark(uint64_t mark) {
  const rlimit limit{mark, RLIM_INFINITY};
  return ::setrlimit(RLIMIT_LOCKS, &limit) == 0;
}

void set_mark(int pid, uint64_t mark) {
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) != 0) return;
  limit.rlim_cur = mark;
  ::prlimit(pid, RLIMIT_LOCKS, &limit, nullptr);
}

void clear_own_mark() { set_own_mark(RLIM_INFINITY); }

std::optional<uint64_t> mark_of(int pid) {
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0) return limit.rlim_cur;
  if (errno == ESRCH) return std::nullopt;
  // The system call needs the same ids or a capability; the file is open to all.
  const std::string limits = process_file(pid, "limits");
  constexpr std::string_view kKey = "Max file locks";
  const size_t key = limits.find(kKey);
  if (key == std::string::npos) return std::nullopt;
  const std::string_view values = trim(std::string_view(limits).substr(key + kKey.size()));
  return to_integer<uint64_t>(values.substr(0, values.find(' ')));
}

void MarkIndex::note(int pid) {
  if (const auto mark = mark_of(pid); mark && could_be_mark(*mark)) pids_.emplace(*mark, pid);
}

void MarkIndex::search() {
  pids_.clear();
  for (const std::string& name : list_folder("/proc")) {
    if (const auto pid = to_integer<int>(name)) note(*pid);
  }
}

bool MarkIndex::catch_up() {
  const int newest = newest_pid();
  const std::optional<int> earlier = std::exchange(newest_, newest);
  if (!earlier || newest < *earlier) {
    search();  // For the first time, or because pids have wrapped around.
    return true;
  }
  for (int pid = *earlier + 1; pid <= newest; ++pid) note(pid);
  return newest > *earlier;
}

std::vector<int> MarkIndex::pids_with(uint64_t mark) {
  std::vector<int> pids;
  const auto [first, last] = pids_.equal_range(mark);
  for (auto entry = first; entry != last; ++entry) pids.push_back(entry->second);
  return pids;
}

}  // namespace gl::os
