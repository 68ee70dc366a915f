#include "term/table.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"

namespace gl::cli {

void Table::add_row(std::span<const std::string_view> cells) {
  rows_.push_back({cells.size()});
  widths_.resize(std::max(widths_.size(), cells.size()));
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool plain = is_plain_ascii(cells[i]);
    const std::string escaped = plain ? "" : printable(cells[i]);
    const std::string_view shown = plain ? cells[i] : escaped;
    text_ += shown;
    cells_.push_back({static_cast<uint32_t>(shown.size()),
                      static_cast<uint32_t>(plain ? shown.size() : display_width(shown))});
    widths_[i] = std::max<size_t>(widths_[i], cells_.back().width);
  }
}

void Table::colour(size_t column, std::string_view code) {
  rows_.back().coloured = column;
  rows_.back().colour = code;
}

void Table::add_note(std::string_view text) {
  rows_.back().notes += formatted("    {}\n", printable(text));
}

std::string Table::render(std::optional<size_t> width) const {
  std::string out;
  out.reserve(2 * text_.size());
  std::string line;
  std::string_view rest = text_;
  auto cell = cells_.begin();
  for (const Row& row : rows_) {
    line.clear();
    std::string_view coloured;
    size_t coloured_at = 0;
    for (size_t i = 0; i < row.cells; ++i, ++cell) {
      const std::string_view text = rest.substr(0, cell->size);
      rest.remove_prefix(text.size());
      if (i == row.coloured) std::tie(coloured, coloured_at) = std::pair(text, line.size());
      const bool loses_start = row.keeps_end && width && i + 1 == row.cells;
      if (loses_start) {
        line += shorten_start(text, *width - std::min(*width, display_width(line)));
      } else {
        line += text;
      }
      if (i + 1 < row.cells) line.append(widths_[i] - cell->width + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    if (width) line = shorten(line, *width);
    if (!row.colour.empty() && line.find(coloured, coloured_at) == coloured_at) {
      line.replace(coloured_at, coloured.size(),
                   formatted("\x1b[{}m{}\x1b[0m", row.colour, coloured));
    }
    out.append(line).append(1, '\n').append(row.notes);
  }
  return out;
}

}  // namespace gl::cli
