#include "cli/table.h"

#include <algorithm>

namespace gl::cli {

void Table::add_row(const Strings& cells) {
  Row& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.cells.push_back(printable(cell));
}

void Table::add_note(std::string_view text) { rows_.back().notes.push_back(printable(text)); }

std::string Table::render(std::optional<size_t> width) const {
  std::vector<size_t> widths;
  for (const Row& row : rows_) {
    widths.resize(std::max(widths.size(), row.cells.size()));
    for (size_t i = 0; i < row.cells.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(row.cells[i]));
    }
  }
  std::string text;
  for (const Row& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      line += row.cells[i];
      if (i + 1 < row.cells.size()) line.append(widths[i] - display_width(row.cells[i]) + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text.append(width ? shorten(line, *width) : line).push_back('\n');
    for (const std::string& note : row.notes) text.append("    ").append(note).push_back('\n');
  }
  return text;
}

}  // namespace gl::cli
