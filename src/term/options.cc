#include "term/options.h"

#include <getopt.h>

#include <algorithm>

#include "os/spawn.h"
#include "term/output.h"

namespace gl::cli {
namespace {

std::string help_text(const Syntax& syntax) {
  std::string text = formatted("Usage: {} {} {}\n\n{}\n\nOptions:\n", program_name(),
                               syntax.command, syntax.synopsis, syntax.about);
  for (const Option& option : syntax.options) {
    const std::string names = join(split(option.names, ","), ", ");
    text += formatted("  {:<26} {}\n", formatted("{} {}", names, option.value), option.help);
  }
  text += "\nExamples:\n";
  for (const std::string& example : split(syntax.examples, "\n")) {
    text += formatted("  {} {}\n", program_name(), example);
  }
  return text;
}

Failure unknown_flag(const Syntax& syntax, const std::string& argument) {
  const std::string flag = argument.substr(0, argument.find('='));
  Strings known;
  for (const Option& option : syntax.options) {
    for (std::string& name : split(option.names, ",")) known.push_back(std::move(name));
  }
  if (const auto close = nearest(flag, known)) {
    return fail(Code::kUsage, "unknown flag {}; did you mean {}?", quoted_value(flag), *close);
  }
  return fail(Code::kUsage, "unknown flag {}; see '{} {} --help'", quoted_value(flag),
              program_name(), syntax.command);
}

void store(const Option& option, const char* value) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    **flag = true;
  } else if (Strings* const* list = std::get_if<Strings*>(&option.target)) {
    (*list)->emplace_back(value);
  } else {
    *std::get<OptionalText*>(option.target) = value;
  }
}

/// The options in getopt_long's form. It is used rather than CLI11, whose streams and locales cost
/// every command a noticeable part of its start.
struct GetoptTable {
  static constexpr int kFirstCode = 256;

  explicit GetoptTable(const Syntax& syntax) : letters(syntax.takes_command ? "+:h" : "-:h") {
    for (const Option& known : syntax.options) {
      for (std::string& name : split(known.names, ",")) {
        if (name.size() == 2) letters += name.substr(1) + (*known.value != '\0' ? ":" : "");
        names.emplace_back(std::move(name), &known);
      }
    }
    for (const auto& [name, known] : names) {
      entries.push_back({name.c_str() + 2, *known->value != '\0' ? required_argument : no_argument,
                         nullptr, kFirstCode + static_cast<int>(entries.size())});
    }
    entries.push_back({"help", no_argument, nullptr, 'h'});
    entries.push_back({});
  }

  /// Whole names only: an abbreviation that works today could be ambiguous in a later release.
  [[nodiscard]] const Option* find(std::string_view typed) const {
    const std::string_view flag = typed.substr(0, typed.starts_with("--") ? typed.find('=') : 2);
    const auto found = std::find_if(names.begin(), names.end(),
                                    [&](const auto& entry) { return entry.first == flag; });
    return found == names.end() ? nullptr : found->second;
  }

  std::string letters;
  std::vector<std::pair<std::string, const Option*>> names;
  std::vector<option> entries;
};

/// Returns whether help was asked for.
Result<bool> parse(const Syntax& syntax, const Strings& arguments) {
  const GetoptTable table(syntax);
  std::vector<char*> argv = os::exec_array(arguments);
  argv.insert(argv.begin(), const_cast<char*>(syntax.command));
  const int argc = static_cast<int>(argv.size()) - 1;
  Strings operands;
  optind = 0;
  for (;;) {
    const char* typed = argv[std::max(optind, 1)];
    const int code =
        ::getopt_long(argc, argv.data(), table.letters.c_str(), table.entries.data(), nullptr);
    if (code == -1) break;
    if (code == 'h') return true;
    if (code == 1) {
      operands.emplace_back(optarg);
      continue;
    }
    const Option* known = table.find(typed);
    if (known == nullptr) return unknown_flag(syntax, typed);
    if (code == '?')
      return fail(Code::kUsage, "{} takes no value; give the flag alone", quoted_value(typed));
    if (code == ':' || (optarg != nullptr && std::string_view(optarg) == "--")) {
      return fail(Code::kUsage, "{0} needs a value; write {0} {1}", typed, known->value);
    }
    store(*known, optarg);
  }
  operands.insert(operands.end(), argv.begin() + optind, argv.end() - 1);
  if (syntax.operands != nullptr) {
    *syntax.operands = std::move(operands);
  } else if (!operands.empty()) {
    return fail(Code::kUsage, "unexpected argument {}; see '{} {} --help'",
                quoted_value(operands.front()), program_name(), syntax.command);
  }
  return false;
}

}  // namespace

std::optional<int> parse_arguments(const Syntax& syntax, const Strings& arguments) {
  const auto wants_help = parse(syntax, arguments);
  if (!wants_help) {
    const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
    return report(wants_help.error(), std::find(arguments.begin(), dashes, "--json") != dashes);
  }
  if (*wants_help) return print(help_text(syntax));
  return std::nullopt;
}

Option json_option(bool& target) { return {"--json", "", "Print JSON, errors included", &target}; }

Result<std::vector<JobId>> parse_job_ids(const Strings& texts, size_t least) {
  std::vector<JobId> ids;
  for (const std::string& text : split(join(texts, ","), ", \t\r\n")) {
    const auto id = to_integer<JobId>(text);
    if (!id || *id < 1) {
      return fail(Code::kUsage, "{} is not a job id; '{} status' lists them", quoted_value(text),
                  program_name());
    }
    ids.push_back(*id);
  }
  if (ids.size() < least)
    return fail(Code::kUsage, "no job id was given; '{} status' lists them", program_name());
  return ids;
}

Result<JobId> parse_one_job_id(const Strings& texts) {
  const auto ids = parse_job_ids(texts);
  if (!ids) return pass_on(ids);
  if (ids->size() > 1) return fail(Code::kUsage, "{} job ids were given; give one", ids->size());
  return ids->front();
}

Result<int> number_flag(std::string_view flag, const OptionalText& text, int least, int absent) {
  if (!text) return absent;
  const auto number = to_integer<int>(trim(*text));
  if (number && *number >= least) return *number;
  return fail(Code::kUsage, "{} {} will not do; give a whole number, {} or more", flag,
              number ? *text : quoted_value(*text), least);
}

Result<std::optional<Duration>> duration_flag(std::string_view flag, const OptionalText& text) {
  if (!text) return std::optional<Duration>();
  const auto duration = parse_duration(*text);
  if (!duration) return fail(Code::kUsage, "{} {}", flag, duration.error().message);
  return std::optional(*duration);
}

}  // namespace gl::cli
