#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text.h"

namespace gl::cli {

/// Rows in aligned columns. Cells are shown, never obeyed, whatever they hold.
class Table {
 public:
  void add_row(const Strings& cells);

  /// An indented line under the last row, outside the columns.
  void add_note(std::string_view text);

  /// With a width, lines are cut to it.
  [[nodiscard]] std::string render(std::optional<size_t> width = std::nullopt) const;

 private:
  struct Row {
    Strings cells;
    Strings notes;
  };

  std::vector<Row> rows_;
};

}  // namespace gl::cli
