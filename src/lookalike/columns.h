// The formats of squeue and sinfo: "%.8j %t" for --format, and "Name:.8,State" for --Format.
#pragma once

#include <functional>

#include "lookalike/flags.h"

namespace gl::lookalike {

struct FieldName {
  char letter;
  const char* name;  ///< In lower case.
  const char* heading;
};

template <typename Subject>
struct Field {
  FieldName names;
  std::string (*text)(const Subject&);
};

class Layout {
 public:
  /// By --format or --Format, or else by `usual`, which is written as for --format.
  static Result<Layout> read(const Given& given, std::string_view usual,
                             const std::vector<FieldName>& fields);

  /// `cell` gives the text of the field at a position.
  [[nodiscard]] std::string line(const std::function<std::string(size_t)>& cell) const;

 private:
  struct Column {
    size_t field = 0;
    size_t width = 0;  ///< 0 for as wide as its text.
    bool is_right = false;
    std::string suffix;

    /// Reads "[.][WIDTH]" off the front of the text.
    void take_size(std::string_view& text);
  };

  Result<> read_letters(std::string_view format, const std::vector<FieldName>& fields);
  Result<> read_names(std::string_view format, const std::vector<FieldName>& fields);

  std::string prefix_;
  std::vector<Column> columns_;
};

/// Printable text in exactly `width` columns. If it is cut, it ends with `cut_mark`.
std::string fit_cell(std::string_view text, size_t width, bool is_right,
                     std::string_view cut_mark = "");

/// The heading, unless there is --noheader, and a line for each subject.
template <typename Subject, size_t Count>
Result<std::string> tabulate(const Given& given, std::string_view usual,
                             const std::array<Field<Subject>, Count>& fields,
                             const std::vector<Subject>& subjects) {
  std::vector<FieldName> names;
  names.reserve(Count);
  for (const auto& field : fields) names.push_back(field.names);
  const auto layout = Layout::read(given, usual, names);
  if (!layout) return pass_on(layout);
  std::string text;
  if (!given.has("noheader"))
    text = layout->line([&](size_t field) { return names[field].heading; });
  for (const Subject& subject : subjects)
    text += layout->line([&](size_t field) { return fields.at(field).text(subject); });
  return text;
}

}  // namespace gl::lookalike
