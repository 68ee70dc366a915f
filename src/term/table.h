#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/text.h"

namespace gl::cli {

/// Rows in aligned columns. Cells are shown, never obeyed, whatever they hold.
class Table {
 public:
  void add_row(std::span<const std::string_view> cells);
  void add_row(std::initializer_list<std::string_view> cells) {
    add_row(std::span(cells.begin(), cells.size()));
  }

  /// Gives one cell of the last row an SGR colour, such as "32".
  void colour(size_t column, std::string_view code);

  /// If the last row is too long, its last cell loses its start and not its end.
  void keep_end() { rows_.back().keeps_end = true; }

  /// An indented line under the last row, outside the columns.
  void add_note(std::string_view text);

  /// With a width, lines are cut to it.
  [[nodiscard]] std::string render(std::optional<size_t> width = std::nullopt) const;

 private:
  struct Cell {
    uint32_t size = 0;
    uint32_t width = 0;
  };

  struct Row {
    size_t cells = 0;
    std::string notes;
    size_t coloured = 0;
    std::string_view colour;
    bool keeps_end = false;
  };

  std::string text_;  ///< All cells, end to end: a queue can have very many.
  std::vector<Cell> cells_;
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
};

}  // namespace gl::cli
