#include "lookalike/columns.h"

#include <algorithm>

namespace gl::lookalike {

void Layout::Column::take_size(std::string_view& text) {
  is_right = text.starts_with('.');
  if (is_right) text.remove_prefix(1);
  const size_t end = std::min(text.find_first_not_of("0123456789"), text.size());
  width = to_integer<uint16_t>(text.substr(0, end)).value_or(0);
  text.remove_prefix(end);
}

Result<> Layout::read_letters(std::string_view format, const std::vector<FieldName>& fields) {
  const auto take_text = [&format] {
    const std::string_view text = format.substr(0, format.find('%'));
    format.remove_prefix(text.size());
    return std::string(text);
  };
  if (format == "%all") return cannot_honour("--format=%all", "name the fields that you want");
  prefix_ = take_text();
  while (!format.empty()) {
    format.remove_prefix(1);
    Column& column = columns_.emplace_back();
    column.take_size(format);
    const auto field = std::find_if(fields.begin(), fields.end(), [&](const FieldName& one) {
      return one.letter != '\0' && format.starts_with(one.letter);
    });
    if (field == fields.end()) {
      Strings known;
      for (const FieldName& one : fields) {
        if (one.letter != '\0') known.push_back(formatted("%{}", one.letter));
      }
      return cannot_honour(formatted("%{} in --format", format.substr(0, 1)),
                           "choose among " + join(known, " "));
    }
    column.field = field - fields.begin();
    format.remove_prefix(1);
    column.suffix = take_text();
  }
  return {};
}

Result<> Layout::read_names(std::string_view format, const std::vector<FieldName>& fields) {
  constexpr size_t kUsualWidth = 20;
  for (const std::string& piece : split(format, ",")) {
    const size_t colon = piece.find(':');
    const std::string name = lower(trim(piece.substr(0, colon)));
    const auto field = std::find_if(fields.begin(), fields.end(),
                                    [&](const FieldName& one) { return name == one.name; });
    if (field == fields.end()) {
      return cannot_honour(
          formatted("{} in --Format", quoted_value(name)),
          "choose among " + join(fields, ", ", [](const FieldName& one) { return one.name; }));
    }
    Column& column =
        columns_.emplace_back(Column{static_cast<size_t>(field - fields.begin()), kUsualWidth});
    if (colon == std::string::npos) continue;
    std::string_view size = std::string_view(piece).substr(colon + 1);
    column.take_size(size);
    column.suffix = size;
  }
  return {};
}

Result<Layout> Layout::read(const Given& given, std::string_view usual,
                            const std::vector<FieldName>& fields) {
  Layout layout;
  const auto* format = given.last_of({"format", "Format"});
  const auto read = format != nullptr && format->first == "Format"
                        ? layout.read_names(format->second, fields)
                        : layout.read_letters(format != nullptr ? format->second : usual, fields);
  if (!read) return pass_on(read);
  return layout;
}

std::string Layout::line(const std::function<std::string(size_t)>& cell) const {
  std::string text = prefix_;
  for (const Column& column : columns_) {
    const std::string value = cell(column.field);
    text += column.width == 0 ? printable(value) : fit_cell(value, column.width, column.is_right);
    text += column.suffix;
  }
  return text + "\n";
}

std::string fit_cell(std::string_view text, size_t width, bool is_right,
                     std::string_view cut_mark) {
  // No character has more than four bytes, and an escape is wider than what it stands for.
  std::string shown = printable(text.substr(0, 4 * width + 8));
  if (display_width(shown) > width) {
    while (!shown.empty() && display_width(shown) + cut_mark.size() > width) {
      const auto is_first_byte = [](char byte) {
        return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U;
      };
      shown.erase(std::find_if(shown.rbegin(), shown.rend() - 1, is_first_byte).base() - 1,
                  shown.end());
    }
    shown += cut_mark;
  }
  const std::string padding(width - std::min(width, display_width(shown)), ' ');
  return is_right ? padding + shown : shown + padding;
}

}  // namespace gl::lookalike
