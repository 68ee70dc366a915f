#include "cli/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>

#include "cli/output.h"

namespace gl::cli {
namespace {

std::string help_text(const Usage& usage) {
  std::string text = formatted("Usage: {} {} {}\n\n{}\n\nOptions:\n", program_name(), usage.command,
                               usage.synopsis, usage.about);
  for (const Option& option : usage.options) {
    const std::string names = join(split(option.names, ","), ", ");
    text += formatted("  {:<26} {}\n", formatted("{} {}", names, option.value), option.help);
  }
  text += "\nExamples:\n";
  for (const std::string& example : split(usage.examples, "\n")) {
    text += formatted("  {} {}\n", program_name(), example);
  }
  return text;
}

Failure unknown_flag(const Usage& usage, const std::string& argument) {
  const std::string flag = argument.substr(0, argument.find('='));
  Strings known;
  for (const Option& option : usage.options) {
    for (std::string& name : split(option.names, ",")) known.push_back(std::move(name));
  }
  if (const auto close = nearest(flag, known)) {
    return fail(Code::kUsage, "unknown flag {}; did you mean {}?", quoted_value(flag), *close);
  }
  return fail(Code::kUsage, "unknown flag {}; see '{} {} --help'", quoted_value(flag),
              program_name(), usage.command);
}

void declare(CLI::App& app, const Option& option) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag_callback(option.names, [target = *flag] { *target = true; });
    return;
  }
  const auto store = [target = option.target](const CLI::results_t& values) {
    if (Strings* const* list = std::get_if<Strings*>(&target)) {
      **list = values;
    } else {
      *std::get<OptionalText*>(target) = values.back();
    }
    return true;
  };
  app.add_option(option.names, store)
      ->type_name(option.value)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

/// Returns whether help was asked for.
Result<bool> parse(const Usage& usage, const Strings& arguments) {
  CLI::App app;
  app.allow_extras()->prefix_command(usage.takes_command);
  for (const Option& option : usage.options) declare(app, option);

  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  Strings reversed(std::make_reverse_iterator(dashes), arguments.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    return true;
  } catch (const CLI::ParseError& error) {
    return fail(Code::kUsage, "{}; see '{} {} --help'", error.what(), program_name(),
                usage.command);
  }

  Strings operands = app.remaining();
  for (const std::string& operand : operands) {
    if (operand.size() > 1 && operand.front() == '-') return unknown_flag(usage, operand);
    if (usage.takes_command) break;
  }
  if (dashes != arguments.end()) {
    // Once a command has begun, a "--" is that command's own.
    const bool ours = !usage.takes_command || operands.empty();
    operands.insert(operands.end(), ours ? dashes + 1 : dashes, arguments.end());
  }
  if (usage.operands != nullptr) {
    *usage.operands = std::move(operands);
  } else if (!operands.empty()) {
    return fail(Code::kUsage, "unexpected argument {}; see '{} {} --help'",
                quoted_value(operands.front()), program_name(), usage.command);
  }
  return false;
}

}  // namespace

std::optional<int> parse_arguments(const Usage& usage, const Strings& arguments) {
  const auto wants_help = parse(usage, arguments);
  if (!wants_help) {
    const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
    return report(wants_help.error(), std::find(arguments.begin(), dashes, "--json") != dashes);
  }
  if (*wants_help) return print(help_text(usage));
  return std::nullopt;
}

Option json_option(bool& target) { return {"--json", "", "Print JSON, errors included", &target}; }

Result<JobId> parse_job_id(std::string_view text) {
  const auto id = to_integer<JobId>(trim(text));
  if (id && *id > 0) return *id;
  return fail(Code::kUsage, "{} is not a job id; '{} status' lists them", quoted_value(text),
              program_name());
}

}  // namespace gl::cli
