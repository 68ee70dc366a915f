#pragma once

#include <optional>
#include <string>

#include "protocol/views.h"

namespace gl::cli {

struct StatusLayout {
  /// For standard output.
  static StatusLayout detect(bool detailed = false);

  std::optional<size_t> width;  ///< Of the terminal; nothing in a pipe.
  size_t height = 0;
  bool is_narrowed = false;  ///< Some jobs were not asked for.
  bool colour = false;
  bool detailed = false;
};

/// Scripts pick jobs out of this with grep and awk, so in a pipe a job's row starts with its id and
/// has its user's whole name, queued jobs come first, and no other row starts with a number.
std::string status_text(const protocol::Overview& overview, const StatusLayout& layout);

/// For the end of `status` on a terminal: the caller's jobs and sweeps that have lately failed.
std::string failures_text(const std::vector<protocol::JobView>& jobs, const StatusLayout& layout);

std::string history_text(const std::vector<protocol::JobView>& jobs, const StatusLayout& layout);

std::string stale_notice(const protocol::Freshness& freshness);

}  // namespace gl::cli
