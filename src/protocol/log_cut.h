// How a log that has reached its cap is cut, so that a reader can follow it across the cut.
//
// The writer keeps the first and last quarters. Between them it puts a line that says how many
// bytes are gone in all. A position counts every byte that was ever written, so a cut changes none.
// A follower holds a read lock on the byte at its position, and the writer gives it a moment to get
// past what is about to go.
#pragma once

#include <unistd.h>

#include <optional>
#include <string>

#include "base/text.h"
#include "base/units.h"

namespace gl::protocol {

struct LogCut {
  static constexpr std::string_view kStart = "\n[gpu-lease: the log reached its size cap, and ";
  static constexpr std::string_view kEnd = " bytes of output were cut out here]\n";
  static constexpr size_t kDigits = 15;
  static constexpr off_t kLineSize = kStart.size() + kDigits + kEnd.size();

  off_t head = 0;            ///< How much is kept from the start.
  off_t gone = 0;            ///< 0 if it has not been cut.
  bool is_changing = false;  ///< The writer is moving the last quarter.

  bool operator==(const LogCut&) const = default;

  static LogCut read(int log, Bytes cap) {
    LogCut cut{.head = static_cast<off_t>(cap / 4)};
    std::string line(kLineSize, '\0');
    if (cap == 0 || ::pread(log, line.data(), line.size(), cut.head) != kLineSize ||
        !line.starts_with(kStart) || !line.ends_with(kEnd))
      return cut;
    const auto gone =
        to_integer<off_t>(trim(std::string_view(line).substr(kStart.size(), kDigits)));
    return {cut.head, gone.value_or(0), !gone};
  }

  /// Always of the same length, as it is rewritten in place.
  [[nodiscard]] std::string line() const {
    return formatted("{}{:>{}}{}", kStart, is_changing ? "some" : std::to_string(gone), kDigits,
                     kEnd);
  }

  /// What to add to an offset behind the line to get its position.
  [[nodiscard]] off_t shift() const { return gone == 0 ? 0 : gone - kLineSize; }
};

}  // namespace gl::protocol
