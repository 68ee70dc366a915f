#include "term/output.h"

#include <map>

#include "os/files.h"
#include "os/terminal.h"
#include "protocol/codec.h"

namespace gl::cli {
namespace {

std::map<std::string, std::string>& typed_spellings() {
  static std::map<std::string, std::string> spellings;
  return spellings;
}

}  // namespace

std::string_view program_name() {
  return std::string_view(program_invocation_short_name) == "gpuq" ? "gpuq" : "gpu-lease";
}

int print(std::string_view text) {
  if (os::write_all(STDOUT_FILENO, text)) return 0;
  say(os::cannot("write to", "standard output").value().message);
  return kExitOwnFailure;
}

void say(std::string_view message) {
  const std::string line = formatted("{}: {}", program_name(), printable(message));
  const size_t width = os::terminal_width(STDERR_FILENO).value_or(SIZE_MAX);
  os::write_all(STDERR_FILENO, join(wrapped(line, width), "\n") + "\n");
}

void prefer_spelling(const Strings& spellings, std::string_view typed) {
  for (const std::string& spelling : spellings) {
    if (spelling.starts_with("--")) typed_spellings()[spelling] = typed;
  }
}

std::string as_typed(std::string message) {
  for (const auto& [spelling, typed] : typed_spellings()) {
    for (size_t at = 0; (at = message.find(spelling, at)) != std::string::npos; ++at) {
      const char next = message[at + spelling.size()];
      if ((at == 0 || message[at - 1] == ' ') &&
          std::string_view(" ,;:\0", 5).find(next) != std::string_view::npos)
        message.replace(at, spelling.size(), typed);
    }
  }
  return message;
}

std::string fitted(std::string_view line, size_t indent) {
  const size_t width = os::terminal_width(STDOUT_FILENO).value_or(SIZE_MAX);
  if (display_width(line) <= width || width < indent + 20) return formatted("{}\n", line);
  // What stands in the first columns, such as a label, is kept as it is.
  const size_t head = is_plain_ascii(line.substr(0, indent)) ? indent : 0;
  return formatted(
      "{}{}\n", line.substr(0, head),
      join(wrapped(line.substr(head), width - indent), "\n" + std::string(indent, ' ')));
}

int report(const Error& error, bool as_json) {
  if (as_json) {
    print(protocol::error_to_json({error.code, as_typed(error.message)}));
  } else {
    say(as_typed(error.message));
  }
  return exit_status_for(error.code);
}

}  // namespace gl::cli
