#include "term/command_set.h"

#include <algorithm>

#include "base/spelling.h"
#include "term/output.h"

namespace gl::cli {
namespace {

/// Where the command's name stands: after any options that every command takes.
size_t name_position(const Strings& arguments) {
  size_t at = 0;
  while (at < arguments.size()) {
    const std::string flag = arguments[at].substr(0, arguments[at].find('='));
    if (flag != "--socket" && flag != "--simulate" && flag != "--json") break;
    at += flag == "--json" || flag != arguments[at] ? 1 : 2;
  }
  return at;
}

}  // namespace

int CommandSet::print_help() const {
  std::string text =
      formatted("Usage: {}{} COMMAND [OPTIONS]\n\n{}\n", program_name(), prefix, about);
  size_t width = 0;
  for (const Command& command : commands) {
    if (!command.summary.empty()) width = std::max(width, command.name.size());
  }
  if (commands.front().group.empty()) text += "\nCommands:\n";
  for (const Command& command : commands) {
    if (!command.group.empty()) text += formatted("\nCommands {}:\n", command.group);
    if (!command.summary.empty())
      text += formatted("  {:<{}}  {}\n", command.name, width, command.summary);
  }
  text += "\nExamples:\n";
  for (const std::string& example : split(examples, "\n"))
    text += formatted("  {} {}\n", program_name(), example);
  return print(text + formatted("\n'{}{} COMMAND --help' says more.\n", program_name(), prefix));
}

int CommandSet::dispatch(Strings arguments) const {
  const size_t at = name_position(arguments);
  if (at >= arguments.size()) {
    return report({Code::kUsage, formatted("no command given; try '{0} {1}' or '{0}{2} --help'",
                                           program_name(), split(examples, "\n").front(), prefix)});
  }
  const std::string name = arguments[at];
  arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(at));
  const bool help = name == "--help" || name == "-h" || name == "help";
  if (help && arguments.size() == at) return print_help();
  if (help) {
    arguments.emplace_back("--help");
    if (arguments[at] == "help" || arguments[at].starts_with('-')) return print_help();
    return dispatch(std::move(arguments));
  }
  const auto is_among = [&name](std::string_view words) {
    const Strings each = split(words, " ");
    return std::find(each.begin(), each.end(), name) != each.end();
  };
  Strings names;
  std::optional<std::string> close;
  for (const Command& command : commands) {
    if (command.name == name || is_among(command.aliases)) return command.run(arguments);
    if (is_among(command.guesses)) close = command.name;
    if (!command.summary.empty()) names.emplace_back(command.name);
  }
  if (!close) close = sure_match(name, names);
  return report({Code::kUsage,
                 formatted("unknown{} command {}; {}", prefix, quoted_value(name),
                           close ? formatted("did you mean '{}'?", *close)
                                 : formatted("'{}{} --help' lists them", program_name(), prefix))});
}

}  // namespace gl::cli
