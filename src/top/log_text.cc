#include "top/log_text.h"

namespace gl::top {
namespace {

std::string as_left_on_screen(std::string_view line) {
  line = line.substr(0, line.find_last_not_of('\r') + 1);
  line.remove_prefix(line.rfind('\r') + 1);
  std::string plain;
  for (size_t at = 0; at < line.size(); ++at) {
    if (line.substr(at).starts_with("\x1b[")) {
      at = std::min(line.find_first_not_of("0123456789;?", at + 2), line.size());
    } else if (line[at] == '\t') {
      plain.append(8 - plain.size() % 8, ' ');
    } else {
      plain += line[at];
    }
  }
  return printable(plain);
}

}  // namespace

Strings log_lines(std::string_view output, size_t width) {
  Strings lines;
  while (!output.empty()) {
    const size_t end = std::min(output.find('\n'), output.size());
    lines.emplace_back();
    for (const char byte : as_left_on_screen(output.substr(0, end))) {
      const bool begins_character = (static_cast<unsigned char>(byte) & 0xc0U) != 0x80;
      if (begins_character && lines.back().size() >= width && display_width(lines.back()) >= width)
        lines.emplace_back();
      lines.back() += byte;
    }
    output.remove_prefix(std::min(end + 1, output.size()));
  }
  return lines;
}

}  // namespace gl::top
