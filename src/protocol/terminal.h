#pragma once

// An interactive job's supervisor listens on a socket of its own. It sends what the
// terminal shows, as it is. The client sends frames: a kind, a length of one byte, and the content.

#include <string>
#include <string_view>

namespace gl::protocol {

constexpr char kKeysFrame = 'k';
constexpr char kSizeFrame = 's';  ///< "ROWS COLUMNS"
constexpr size_t kLongestFrame = 255;

inline std::string terminal_frame(char kind, std::string_view content) {
  return std::string{kind, static_cast<char>(content.size())}.append(content);
}

}  // namespace gl::protocol
