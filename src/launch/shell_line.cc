#include "launch/shell_line.h"

#include <algorithm>
#include <cctype>

#include "os/files.h"

namespace gl::launch {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// Reads the start of a bash line, as far as is needed to tell how its end is quoted.
class QuoteScanner {
 public:
  enum class Place { kExpanded, kSingleQuotes, kLiteralDocument };

  explicit QuoteScanner(std::string_view line) : line_(line) {}

  Place place_of_end() {
    for (; at_ < line_.size(); ++at_) {
      if (open_.back() == '\'') {
        if (line_[at_] == '\'') open_.pop_back();
      } else if (line_[at_] == '\n' && open_.back() != '"' && !delimiter_.empty()) {
        at_ = line_.find("\n" + std::exchange(delimiter_, "") + "\n", at_);
        if (at_ == std::string_view::npos)
          return literal_ ? Place::kLiteralDocument : Place::kExpanded;
      } else {
        step(line_.substr(at_));
      }
    }
    return open_.back() == '\'' ? Place::kSingleQuotes : Place::kExpanded;
  }

  /// Where the last & is that puts a command of the line itself in the background.
  size_t last_ampersand() {
    place_of_end();
    return ampersand_;
  }

 private:
  void note_ampersand(std::string_view rest) {
    const bool is_operator =
        rest.starts_with("&&") || rest.starts_with("&>") ||
        (at_ > 0 && std::string_view("&|<>").find(line_[at_ - 1]) != std::string_view::npos);
    if (!is_operator && open_.size() == 1) ampersand_ = at_;
  }

  void step(std::string_view rest) {
    const char c = rest.front();
    if (c == '\\') {
      ++at_;
    } else if (rest.starts_with("$(")) {
      open_ += line_[++at_];
    } else if (open_.back() == '"') {
      if (c == '"') open_.pop_back();
    } else if (c == '"' || c == '\'' || c == '(') {
      open_ += c;
    } else if (c == ')' && open_.size() > 1) {
      open_.pop_back();
    } else if (c == '#' && (at_ == 0 || std::string_view(" \t\n;&").find(line_[at_ - 1]) !=
                                            std::string_view::npos)) {
      at_ += std::min(rest.find('\n'), rest.size()) - 1;
    } else if (c == '&') {
      note_ampersand(rest);
    } else if (rest.starts_with("<<<")) {
      at_ += 2;
    } else if (rest.starts_with("<<")) {
      const Strings words = split(rest.substr(2, 100), "- \t\n;|&<>()");
      delimiter_ = words.empty() || std::isdigit(static_cast<unsigned char>(words[0][0])) != 0
                       ? ""
                       : words[0];
      literal_ = std::erase_if(delimiter_, [](char one) {
                   return one == '\'' || one == '"' || one == '\\';
                 }) > 0;
    }
  }

  std::string_view line_;
  size_t at_ = 0;
  std::string open_ = "(";  ///< The quotes and brackets that are open.
  std::string delimiter_;   ///< Of a here-document that begins on the next line.
  bool literal_ = false;
  size_t ampersand_ = std::string_view::npos;
};

/// A line that ends in & would succeed at once, however its last command went on to end.
std::string in_foreground(const std::string& line) {
  const size_t ampersand = QuoteScanner(line).last_ampersand();
  if (ampersand == std::string::npos) return line;
  std::string echoes;
  for (const std::string& rest : split(line.substr(ampersand + 1), "\n")) {
    for (const std::string& part : split(std::string_view(rest).substr(0, rest.find('#')), ";")) {
      const std::string command(trim(part));
      if (command.find('&') != std::string::npos) return line;
      if (command.empty() || command == "disown" || command.starts_with("disown ")) continue;
      if (!command.starts_with("echo ") || command.find("$!") == std::string::npos) return line;
      echoes += command + "\n";
    }
  }
  return formatted("{}&\n{}wait $!", line.substr(0, ampersand), echoes);
}

/// The words of a line's last command; none if it is given its input.
Strings last_command(std::string_view line) {
  line = line.substr(0, line.find_last_not_of("; \t\r\n") + 1);
  const size_t before = line.find_last_of(";&|\n");
  const bool piped = before != std::string_view::npos && line[before] == '|' &&
                     (before == 0 || line[before - 1] != '|');
  const std::string_view last = line.substr(before + 1);
  return piped || last.find('<') != std::string_view::npos ? Strings() : split(last, " \t");
}

}  // namespace

Strings bash_arguments(const std::string& line) {
  // Without --norc, Debian's bash reads ~/.bashrc when it sees that it was started over SSH.
  return {os::exists("/bin/bash") ? "/bin/bash" : "bash", "--norc", "-c", in_foreground(line)};
}

std::string as_shell_word(const std::string& value, std::string_view line_so_far,
                          Strings& variables) {
  if (shell_words({value}) == value) return value;
  const auto place = QuoteScanner(line_so_far).place_of_end();
  // There nothing is expanded, and only a line of its own can end the text.
  if (place == QuoteScanner::Place::kLiteralDocument && value.find('\n') == std::string::npos)
    return value;
  const std::string name = formatted("GPU_LEASE_VALUE_{}", variables.size());
  variables.push_back(formatted("{}={}", name, value));
  // This form is one word both inside double quotes and outside them.
  const std::string word = formatted("${{{0}+\"${0}\"}}", name);
  return place == QuoteScanner::Place::kSingleQuotes ? "'" + word + "'" : word;
}

bool needs_terminal(const Script& script) {
  const Strings words = script.shell ? last_command(script.arguments.front()) : script.arguments;
  const auto first = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    return word != "exec" && word != "env" && word.find('=') == std::string::npos;
  });
  if (first == words.end()) return false;
  std::string program = first->substr(first->rfind('/') + 1);
  program.erase(program.find_last_not_of("0123456789.") + 1);
  if (!is_one_of(program, {"bash", "sh", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "python",
                           "ipython", "julia", "R", "node"})) {
    return false;
  }
  for (auto word = first + 1; word != words.end(); ++word) {
    if (*word == "-i") return true;
    // A script, or an option that names what to run or makes it print and exit.
    if (!word->starts_with('-') || is_one_of(*word, {"-V", "--version", "-h", "--help"}) ||
        word->starts_with("-m") || word->starts_with("-c") || word->starts_with("--file")) {
      return false;
    }
  }
  return true;
}

}  // namespace gl::launch
