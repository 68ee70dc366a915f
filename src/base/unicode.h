// UTF-8 text on its way to a terminal: making it safe to print, and measuring it.
#pragma once

#include <string>
#include <string_view>

namespace gl {

bool is_plain_ascii(std::string_view text);

/// Text that a terminal shows and does not obey: control characters, direction overrides and
/// broken UTF-8 become escapes such as `\n` and `\x1b`.
std::string printable(std::string_view text);

/// JSON that is safe to print: escapes the control characters that JSON allows raw and a terminal
/// would obey.
std::string printable_json(std::string json);

/// The text with each byte that is not part of a UTF-8 character replaced by U+FFFD.
std::string as_utf8(std::string_view text);

/// Columns that printable text takes on a terminal.
size_t display_width(std::string_view text);

/// At most `width` columns of printable text, ending in "..." if some was cut.
std::string shorten(std::string_view text, size_t width);

/// Like `shorten`, but drops whole words from the start. The last word stays, even if it is too
/// wide.
std::string shorten_start(std::string_view text, size_t width);

/// Whether the text begins with a typographic dash, which word processors put in place of "-" and
/// "--".
bool starts_with_pasted_dash(std::string_view text);

}  // namespace gl
