// Slurm's patterns for the names of output files, such as "slurm-%A_%a.out".
#pragma once

#include "model/job.h"

namespace gl::launch {

/// Every listing of a job fills its patterns, on the daemon's loop.
constexpr size_t kLongestPattern = 1024;

struct PatternValues {
  JobId job = 0;
  JobId array = 0;  ///< The job's sweep, or 0.
  std::optional<int> index;
  std::string name;
  std::string user;
  std::string host;
  std::optional<int> step;  ///< A batch script has none.
  int rank = 0;
};

std::string fill_file_pattern(std::string_view pattern, const PatternValues& values);

/// One of a batch job's patterns as an absolute path; empty if the pattern is.
std::string batch_path(const std::string& pattern, const Job& job);

}  // namespace gl::launch
