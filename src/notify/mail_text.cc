#include "notify/mail_text.h"

#include <algorithm>
#include <array>

#include "os/mark.h"

namespace gl::notify {
namespace {

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xc0U) == 0x80; }
std::string escaped(char c) { return formatted("={:02X}", static_cast<unsigned char>(c)); }

/// As RFC 2047's encoded words, unless it is short plain ASCII that could not be taken for one.
std::string header_text(const std::string& raw) {
  std::string text = printable(raw);
  if (text.size() <= 900 && text.find("=?") == std::string::npos && is_plain_ascii(text)) {
    return text;
  }
  Strings words(1);
  for (const char c : text) {
    if (words.back().size() > 40 && !is_continuation(c)) words.emplace_back();
    words.back() +=
        std::isalnum(static_cast<unsigned char>(c)) != 0 ? std::string(1, c) : escaped(c);
  }
  return join(words, "\r\n ", [](const std::string& word) { return "=?UTF-8?Q?" + word + "?="; });
}

std::string quoted_printable(const std::string& text) {
  std::string out;
  size_t column = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\n') {
      out += "\r\n";
      column = 0;
      continue;
    }
    if (column > 72) {
      out += "=\r\n";
      column = 0;
    }
    const bool ends_line = i + 1 == text.size() || text[i + 1] == '\n';
    const bool plain = (c > ' ' && c <= '~' && c != '=') || (c == ' ' && !ends_line);
    const std::string piece = plain ? std::string(1, c) : escaped(c);
    out += piece;
    column += piece.size();
  }
  return out;
}

}  // namespace

std::string mail_text(const protocol::Delivery& delivery, std::time_t now) {
  std::tm parts{};
  std::array<char, 64> date{};
  const size_t length =
      std::strftime(date.data(), date.size(), "%a, %d %b %Y %T +0000", ::gmtime_r(&now, &parts));
  const std::string& from = delivery.mail.from;
  return formatted(
      "From: gpu-lease <{}>\r\nTo: {}\r\nSubject: {}\r\nDate: {}\r\nMessage-ID: <{}.{}{}>\r\n"
      "Auto-Submitted: auto-generated\r\nMIME-Version: 1.0\r\n"
      "Content-Type: text/plain; charset=UTF-8\r\nContent-Transfer-Encoding: "
      "quoted-printable\r\n\r\n{}",
      from, delivery.recipient, header_text(delivery.subject),
      std::string_view(date.data(), length), now, os::new_mark(),
      from.substr(std::min(from.find('@'), from.size())), quoted_printable(delivery.body));
}

}  // namespace gl::notify
