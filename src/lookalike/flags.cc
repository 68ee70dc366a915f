#include "lookalike/flags.h"

#include <getopt.h>

#include <algorithm>
#include <span>

#include "base/spelling.h"
#include "os/process.h"
#include "os/spawn.h"

namespace gl::lookalike {
namespace {

/// What getopt_long returns for the first of the long options.
constexpr int kFirstLong = 256;

int argument_kind(const Flag& flag) {
  if (*flag.value == '\0') return no_argument;
  return std::string_view(flag.value).starts_with("[=") ? optional_argument : required_argument;
}

/// Refusals are options too, so that they are known by any of their spellings.
struct OptionTable {
  explicit OptionTable(const Syntax& syntax) : letters(syntax.takes_command ? "+:" : "-:") {
    for (const Flag& flag : syntax.flags) add(flag.name, flag.letter, argument_kind(flag));
    for (const Refusal& one : syntax.refusals) add(one.name, one.letter, optional_argument);
    for (size_t position = 0; position < syntax.flags.size(); ++position) {
      if (const char* alias = syntax.flags[position].alias)
        options.emplace_back(option(options[position])).name = alias;
    }
    options.emplace_back();
  }

  void add(const char* name, char letter, int kind) {
    options.push_back({name, kind, nullptr, kFirstLong + static_cast<int>(options.size())});
    by_position.push_back(letter);
    if (letter != '\0') letters.append(1, letter).append(kind, ':');
  }

  [[nodiscard]] size_t position_of(int found) const {
    return found >= kFirstLong ? found - kFirstLong : by_position.find(static_cast<char>(found));
  }

  std::string letters;
  std::string by_position;
  std::vector<option> options;
};

Failure not_understood(int found, std::string_view word, const OptionTable& table) {
  const std::string typed = optopt == 0 || optopt >= kFirstLong
                                ? std::string(word.substr(0, word.find('=')))
                                : formatted("-{}", static_cast<char>(optopt));
  if (found == ':') return fail(Code::kUsage, "{} needs a value", typed);
  if (optopt >= kFirstLong) return fail(Code::kUsage, "{} takes no value", typed);
  Strings names;
  for (const option& one : std::span(table.options).first(table.options.size() - 1))
    names.push_back(formatted("--{}", one.name));
  const auto close = sure_match(typed, names);
  return fail(Code::kUsage, "{} is not a flag that this look-alike can honour; {}",
              quoted_value(typed),
              close ? formatted("did you mean {}?", *close) : "drop it, or see --help");
}

}  // namespace

void Given::add(std::string name, std::string value) {
  entries_.emplace_back(std::move(name), std::move(value));
}

void Given::add_all(const Given& later) {
  entries_.insert(entries_.end(), later.entries_.begin(), later.entries_.end());
  operands.insert(operands.end(), later.operands.begin(), later.operands.end());
}

const Given::Entry* Given::last_of(std::initializer_list<std::string_view> names) const {
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return std::find(names.begin(), names.end(), entry.first) != names.end();
  });
  return found == entries_.rend() ? nullptr : &*found;
}

std::optional<std::string> Given::value(std::string_view name) const {
  const Entry* entry = last_of({name});
  return entry != nullptr ? std::optional(entry->second) : std::nullopt;
}

Strings Given::all(std::string_view name) const {
  Strings values;
  for (const auto& [flag, text] : entries_) {
    if (flag == name) values.push_back(text);
  }
  return values;
}

Strings Given::list(std::string_view name) const {
  Strings values;
  for (const std::string& one : split(join(all(name), ","), ",")) values.emplace_back(trim(one));
  return values;
}

Result<int> Given::number(std::string_view name, int least) const {
  constexpr int kMost = 16'384;
  const auto given = value(name);
  if (!given) return 0;
  const int number = to_integer<int>(trim(*given)).value_or(-1);
  if (number >= least && number <= kMost) return number;
  return bad_value(name, *given, formatted("a whole number from {} to {}", least, kMost), "2");
}

Result<Given> Syntax::parse(const Strings& words) const {
  const OptionTable table(*this);
  Strings all{""};
  all.insert(all.end(), words.begin(), words.end());
  const std::vector<char*> argv = os::exec_array(all);
  Given given;
  optind = 0;  // Begins afresh.
  for (int found = 0;
       (found = ::getopt_long(static_cast<int>(all.size()), argv.data(), table.letters.c_str(),
                              table.options.data(), nullptr)) != -1;) {
    if (found == '?' || found == ':') return not_understood(found, all.at(optind - 1), table);
    const std::string value = optarg != nullptr ? optarg : "";
    if (found == 1) {
      given.operands.push_back(value);
    } else if (const size_t position = table.position_of(found); position < flags.size()) {
      given.add(flags[position].name, value);
    } else {
      const Refusal& refusal = refusals.at(position - flags.size());
      return cannot_honour(formatted("--{}", refusal.name), refusal.advice);
    }
  }
  given.operands.insert(given.operands.end(), all.begin() + optind, all.end());
  return given;
}

Given Syntax::from_environment() const {
  Given given;
  for (const Flag& flag : flags) {
    if (const auto value =
            flag.variable != nullptr ? os::environment_value(flag.variable) : std::nullopt)
      given.add(flag.name, *value);
  }
  return given;
}

std::string Syntax::help() const {
  std::string text = formatted(
      "Usage: {}\n\n{}\nThis is gpu-lease's look-alike of Slurm's command, for one machine.\n\n"
      "Options:\n",
      synopsis, about);
  for (const Flag& flag : flags) {
    const std::string usage =
        formatted("{} --{}{}{}", flag.letter != '\0' ? formatted("-{},", flag.letter) : "   ",
                  flag.name, argument_kind(flag) == required_argument ? "=" : "", flag.value);
    text += formatted("  {:30} {}\n", usage, flag.help);
  }
  return text;
}

Failure bad_value(std::string_view flag, std::string_view value, std::string_view kind,
                  std::string_view examples) {
  return fail(Code::kUsage, "--{} {} is not {}; write it like {}", flag, quoted_value(value), kind,
              examples);
}

Failure cannot_honour(std::string_view what, std::string_view advice) {
  return fail(Code::kUsage, "{} cannot be honoured here; {}", what, advice);
}

}  // namespace gl::lookalike
