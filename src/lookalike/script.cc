#include "lookalike/script.h"

#include <fcntl.h>

#include "base/units.h"
#include "os/files.h"

namespace gl::lookalike {
namespace {

/// With the environment, it has to fit in one request.
constexpr size_t kLongestScript = 512 * 1024;

Failure too_long(std::string_view name) {
  return fail(Code::kUsage, "{} is over {} KiB; put its data in a file that it reads", name,
              kLongestScript / 1024);
}

/// Quotes and backslashes work as in a shell, nothing is expanded, and # begins a comment.
Result<Strings> directive_words(std::string_view line) {
  Strings words;
  bool is_in_word = false;
  char quote = '\0';
  for (size_t at = 0; at < line.size() && (quote != '\0' || line[at] != '#'); ++at) {
    const char letter = line[at];
    if (quote == '\0' && (letter == ' ' || letter == '\t')) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (letter == '\\' && at + 1 < line.size()) {
      words.back() += line[++at];
    } else if (quote == '\0' ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == '\0' ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != '\0') return fail(Code::kUsage, "a quote is not closed; add {}", quote);
  return words;
}

Result<Given> read_directive(std::string line, const Syntax& syntax) {
  // Web pages leave spaces that do not break in what is copied from them.
  for (size_t at = 0; (at = line.find("\xC2\xA0", at)) != std::string::npos;)
    line.replace(at, 2, " ");
  const auto words = directive_words(line);
  auto given = words ? syntax.parse(*words) : pass_on(words);
  if (!given || given->operands.empty()) return given;
  const std::string& stray = given->operands.front();
  if (stray == "hetjob" || stray == "packjob")
    return cannot_honour(stray, "submit each part as a job of its own");
  return fail(Code::kUsage, "{} is not a flag; {}", quoted_value(stray),
              starts_with_pasted_dash(stray)
                  ? "its dash is a pasted one, so type it again"
                  : "put a value with spaces in quotes, or # before a comment");
}

}  // namespace

Result<std::string> clean_script(std::string text, std::string_view name) {
  if (text.size() > kLongestScript) return too_long(name);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (trim(text).empty()) return fail(Code::kUsage, "{} is empty; give a script, or --wrap", name);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return fail(Code::kUsage, "{} is UTF-16; save it as UTF-8", name);
  if (!text.starts_with("#!") || text.find('\0') != std::string::npos) {
    return fail(Code::kUsage,
                "{} is not a batch script; begin it with #!/bin/bash, or run it with --wrap", name);
  }
  // A carriage return is a line's end unless the script has line feeds and none follows it.
  const bool has_line_feeds = text.find('\n') != std::string::npos;
  std::string cleaned;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    cleaned += text[at] == '\r' && !has_line_feeds ? '\n' : text[at];
  }
  return cleaned;
}

Result<std::string> read_script(const std::optional<std::string>& path) {
  const std::string name = path ? quoted_value(*path) : "standard input";
  auto text = path ? os::read_file(*path) : os::read_all(STDIN_FILENO);
  if (!text) return errno == EFBIG ? too_long(name) : os::cannot("read", name);
  return clean_script(std::move(*text), name);
}

Result<Given> read_directives(std::string_view script, const Syntax& syntax) {
  constexpr std::string_view kMark = "#SBATCH";
  Given all;
  for (int number = 1; !script.empty(); ++number) {
    const std::string_view line = script.substr(0, script.find('\n'));
    script.remove_prefix(std::min(line.size() + 1, script.size()));
    if (!trim(line).empty() && !trim(line).starts_with('#')) break;
    if (!line.starts_with(kMark)) continue;
    const auto given = read_directive(std::string(line.substr(kMark.size())), syntax);
    if (!given)
      return fail(Code::kUsage, "line {} of the script: {}", number, given.error().message);
    all.add_all(*given);
  }
  return all;
}

}  // namespace gl::lookalike
