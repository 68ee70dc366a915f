#pragma once

#include "model/job.h"

namespace gl::slurm {

/// Any bytes as letters, digits and %XX, which mean nothing to a shell or to Slurm.
std::string escape(std::string_view text);
std::string unescape(std::string_view text);

/// What Slurm has no field for, kept in a job's comment.
struct Tag {
  std::string token;  ///< By which a run finds its job, and a sweep its records.
  std::string name;
  std::string command;
  std::string output;
  std::optional<Duration> time_limit;
  int tasks = 0;

  [[nodiscard]] std::string encode() const;
  static std::optional<Tag> decode(const std::string& comment);
};

}  // namespace gl::slurm
