#pragma once

#include <optional>
#include <string>

#include "protocol/views.h"

namespace gl::cli {

struct StatusLayout {
  std::optional<size_t> width;  ///< Of the terminal; nothing in a pipe.
  bool detailed = false;
  Duration now{};
};

/// Scripts pick jobs out of this with grep and awk, so a job's row starts with its id and has its
/// user's whole name, queued jobs come first, and no other row starts with a number.
std::string status_text(const protocol::Overview& overview, const StatusLayout& layout);

std::string stale_notice(const protocol::Freshness& freshness);

}  // namespace gl::cli
