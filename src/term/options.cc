#include "term/options.h"

#include <getopt.h>

#include <algorithm>
#include <cstring>

#include "os/spawn.h"
#include "os/terminal.h"
#include "term/flag_hints.h"
#include "term/output.h"

namespace gl::cli {
namespace {

std::string help_text(const Syntax& syntax) {
  const bool is_narrow = os::terminal_width(STDOUT_FILENO).value_or(SIZE_MAX) < 100;
  std::string text = formatted(
      "Usage: {} {} {}\n\n{}\nOptions:\n", program_name(), syntax.command, syntax.synopsis,
      is_narrow ? fitted(join(split(syntax.about, "\n"), " ")) : formatted("{}\n", syntax.about));
  for (const Option& option : syntax.options) {
    const std::string names = join(split(option.names, ","), ", ");
    const std::string usage = formatted("{} {}", names, option.value);
    text += fitted(formatted("  {:<25}  {}", usage, option.help),
                   std::max<size_t>(usage.size(), 25) + 4);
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
  if (const auto hint = hint_for_flag(flag, known))
    return fail(Code::kUsage, "unknown flag {}; {}", quoted_value(flag), *hint);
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
  [[nodiscard]] const Option* find(std::string_view flag) const {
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
    const std::string whole(typed, std::strcspn(typed, "="));
    const std::string flag = whole.starts_with("--") ? whole : whole.substr(0, 2);
    const Option* known = table.find(flag);
    // "-time" is a slip for "--time", and not "-t ime".
    if (known == nullptr || table.find("-" + whole) != nullptr) return unknown_flag(syntax, typed);
    prefer_spelling(split(known->names, ","), flag);
    if (code == '?')
      return fail(Code::kUsage, "{} takes no value; give the flag alone", quoted_value(typed));
    if (code == ':' || (optarg != nullptr && std::string_view(optarg) == "--")) {
      return fail(Code::kUsage, "{0} needs a value; write {0} {1}", typed, known->value);
    }
    store(*known, optarg);
  }
  operands.insert(operands.end(), argv.begin() + optind, argv.end() - 1);
  const auto own_end =
      syntax.takes_command && !operands.empty() ? operands.begin() + 1 : operands.end();
  if (const auto pasted = std::find_if(operands.begin(), own_end, starts_with_pasted_dash);
      pasted != own_end) {
    return fail(Code::kUsage, "{} begins with a dash from a document; type -- in its place",
                quoted_value(*pasted));
  }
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
    if (const size_t mark = text.find('_'); mark != std::string::npos &&
                                            to_integer<JobId>(text.substr(0, mark)) &&
                                            to_integer<int>(text.substr(mark + 1))) {
      return fail(
          Code::kUsage,
          "{0} is Slurm's name for a task; give its own id, which 'sacct -X --array -o JobIDRaw "
          "-j {0}' shows",
          text);
    }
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
