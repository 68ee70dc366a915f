#pragma once

#include <set>

#include "model/job.h"

namespace gl::daemon {

/// Who may open a file.
struct FileAccess {
  UserId owner = 0;
  uint32_t group = 0;
  std::string acl;  ///< With numbers for names. It has the mode in it.

  bool operator==(const FileAccess&) const = default;

  /// For root, and these users and groups.
  static FileAccess only(const std::set<UserId>& users, const std::set<uint32_t>& groups);
  /// Fails with kNotFound unless the path is a character device.
  static Result<FileAccess> of_device(const std::string& path);
  [[nodiscard]] Result<> apply_to(const std::string& path) const;

  [[nodiscard]] std::string encode() const { return formatted("{} {} {}", owner, group, acl); }
  static std::optional<FileAccess> decode(const std::string& text);
};

}  // namespace gl::daemon
