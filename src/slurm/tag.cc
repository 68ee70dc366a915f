#include "slurm/tag.h"

namespace gl::slurm {

constexpr std::string_view kPrefix = "gpu-lease";

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       c == '.' || c == '/' || c == '_';
    escaped += plain ? std::string(1, c) : formatted("%{:02x}", static_cast<unsigned char>(c));
  }
  return escaped;
}

std::string unescape(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto coded =
        text.front() == '%' ? to_integer<unsigned char>(text.substr(1, 2), 16) : std::nullopt;
    bytes += coded ? static_cast<char>(*coded) : text.front();
    text.remove_prefix(std::min<size_t>(coded ? 3 : 1, text.size()));
  }
  return bytes;
}

std::string Tag::encode() const {
  constexpr size_t kLongestComment = 1000;
  // Each part begins with a letter, so that none is empty. The command comes last, as it may be
  // cut.
  return formatted("{}:k{}:l{}:t{}:o{}:n{}:c{}", kPrefix, token,
                   time_limit ? std::to_string(time_limit->count()) : "", tasks, escape(output),
                   escape(name), escape(command))
      .substr(0, kLongestComment);
}

std::optional<Tag> Tag::decode(const std::string& comment) {
  Strings parts = split(comment, ":");
  if (parts.empty() || parts.front() != kPrefix) return std::nullopt;
  parts.resize(7, "-");
  for (std::string& part : parts) part = unescape(part.substr(1));
  const auto limit = to_integer<int64_t>(parts[2]);
  return Tag{parts[1],
             parts[5],
             parts[6],
             parts[4],
             limit ? std::optional(Duration(*limit)) : std::nullopt,
             to_integer<int>(parts[3]).value_or(0)};
}

}  // namespace gl::slurm
