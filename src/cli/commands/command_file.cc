#include "cli/commands/command_file.h"

#include <unistd.h>

#include <filesystem>

#include "os/files.h"

namespace gl::cli {
namespace {

/// Notepad's "Unicode" and PowerShell's > write this.
Result<std::string> from_utf16(std::string_view bytes) {
  const size_t high = bytes.starts_with("\xfe\xff") ? 0 : 1;
  std::u16string units;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2)
    units += char16_t(uint8_t(bytes[i + high]) << 8U | uint8_t(bytes[i + 1 - high]));
  try {
    return std::filesystem::path(units).string();
  } catch (const std::filesystem::filesystem_error&) {
    return fail(Code::kUsage, "is damaged UTF-16; save it as UTF-8");
  }
}

}  // namespace

Result<Strings> parse_command_file(std::string_view bytes) {
  constexpr size_t kLongestFile = size_t{1} << 20U;
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  auto text = is_utf16 ? from_utf16(bytes) : std::string(bytes);
  if (!text) return pass_on(text);
  if (text->size() > kLongestFile) return fail(Code::kUsage, "has more than 1 MiB; split it");
  if (text->ends_with('\x1a')) text->pop_back();  // The end of a file under DOS.
  if (text->find('\0') != std::string::npos)
    return fail(Code::kUsage, "is not plain text, as it holds NUL bytes; save it as UTF-8");
  Strings commands;
  bool goes_on = false;
  for (const std::string& whole : split(*text, "\r\n")) {
    // Not only on the first line, as files get joined with cat.
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    const std::string_view line = trim(std::string_view(whole).substr(
        whole.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
    if (line.empty() || line.starts_with('#')) continue;
    if (!goes_on) commands.emplace_back();
    goes_on = (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
    commands.back() += goes_on ? formatted("{} ", trim(line.substr(0, line.size() - 1))) : line;
  }
  if (commands.empty()) return fail(Code::kUsage, "has no command; put one on each line");
  return commands;
}

Result<Strings> read_command_file(const std::string& path) {
  const auto bytes = path == "-" ? os::read_all(STDIN_FILENO) : os::read_file(path);
  auto commands = bytes ? parse_command_file(*bytes)
                        : fail(Code::kUsage, "cannot be read: {}", os::error_text());
  if (commands) return commands;
  return fail(Code::kUsage, "--file {} {}", quoted_value(path), commands.error().message);
}

}  // namespace gl::cli
