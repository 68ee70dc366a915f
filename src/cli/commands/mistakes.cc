#include "cli/commands/mistakes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "launch/exec.h"
#include "os/files.h"
#include "protocol/task_text.h"
#include "term/flag_hints.h"

namespace gl::cli {
namespace {

bool is_plain_file(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode);
}

/// The start of a file, if it is a plain one.
std::string head_of(const std::string& path) {
  const os::Fd file = is_plain_file(path) ? os::open_file(path, O_RDONLY | O_NONBLOCK) : os::Fd();
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(::read(file.get(), text.data(), text.size()), 0));
  return text;
}

/// Why the file would not execute; empty if it would.
std::string fault_of_file(const std::string& file) {
  const std::string name = quoted_value(file);
  if (!is_plain_file(file)) return formatted("{} is not a program, but a folder or a device", name);
  if (::access(file.c_str(), X_OK) != 0) {
    return formatted("{} is not executable; run 'chmod +x' on it, or put {} before it", name,
                     file.ends_with(".py") ? "python" : "bash");
  }
  const std::string head = head_of(file);
  if (!head.starts_with("#!")) return "";
  const std::string line = head.substr(2, head.find('\n') - 2);
  if (line.ends_with('\r'))
    return formatted("{} has Windows line endings; run dos2unix on it", name);
  const Strings words = split(line, " \t");
  if (words.empty() || os::exists(words.front())) return "";
  return formatted("the interpreter of {}, {}, was not found; check its first line", name,
                   quoted_value(words.front()));
}

/// The same for a command's first word.
std::string fault_of_program(const std::string& program, const Strings& variables) {
  if (program.find("%{") != std::string::npos) return "";
  const launch::Command command{{program}, variables};
  const Strings candidates = launch::ExecImage(command).candidates;
  const auto runs = std::find_if(candidates.begin(), candidates.end(), [](const std::string& file) {
    return ::access(file.c_str(), X_OK) == 0 && is_plain_file(file);
  });
  if (runs != candidates.end()) return program == *runs ? fault_of_file(*runs) : "";
  const auto found = std::find_if(candidates.begin(), candidates.end(), os::exists);
  if (found != candidates.end()) return fault_of_file(*found);
  const std::string name = quoted_value(program);
  if (program.find(' ') != std::string::npos)
    return formatted(
        "{} is a whole command in one word; drop the quotes, or put --command before it", name);
  if (program.find('=') != std::string::npos)
    return formatted("{} is not a program; set a variable with --env NAME=VALUE", name);
  if (is_among(program, "cd source export conda module"))
    return formatted("{} needs a shell; put the whole line in quotes after --command", name);
  if (is_plain_file(program)) {
    return formatted("{} is not on PATH; write {} {}", name,
                     program.ends_with(".py") ? "python" : "bash", name);
  }
  return formatted(
      "the program {} was not found; check its spelling{}", name,
      program.find('/') == std::string::npos ? ", and that its environment is active" : "");
}

/// The first command of a line for bash, as far as bash would take its words as they are.
struct FirstCommand {
  std::string folder;  ///< That a `cd` before it goes to, with a slash at its end.
  Strings words;
};

FirstCommand first_command(std::string_view line) {
  constexpr std::string_view kSpecial = ";&|<>()$`\\\"'*?[]{}~#\n";
  FirstCommand first;
  size_t special = std::min(line.find_first_of(kSpecial), line.size());
  const Strings head = split(line.substr(0, special), " \t");
  if (head.size() == 2 && head[0] == "cd" &&
      (line.substr(special, 2) == "&&" || line.substr(special, 2) == "; ")) {
    first.folder = head[1] + "/";
    line.remove_prefix(special + 2);
    special = std::min(line.find_first_of(kSpecial), line.size());
  }
  Strings& words = first.words = split(line.substr(0, special), " \t");
  if (special < line.size() && !words.empty() && line[special - 1] != ' ') words.pop_back();
  const auto is_assignment = [](const std::string& word) {
    return word.find('=') != std::string::npos && !word.starts_with("PATH=");
  };
  words.erase(words.begin(), std::find_if_not(words.begin(), words.end(), is_assignment));
  return first;
}

/// Bash has these without a program, or gets them from the job's start-up file.
bool is_shells_own(const std::string& word) {
  return word.find('=') != std::string::npos ||
         is_among(
             word,
             "! . : alias bg break builtin case cd command conda continue coproc declare disown "
             "echo eval exec exit export false for function hash if jobs kill let local mamba "
             "mapfile micromamba ml module popd printf pushd pwd read readonly return select set "
             "shift shopt source test time trap true type typeset ulimit umask unset until wait "
             "while") ||
         ::getenv(formatted("BASH_FUNC_{}%%", word).c_str()) != nullptr;
}

/// The script that an interpreter is given; empty if the program is no interpreter, or has none.
std::string script_of(const Strings& words) {
  std::string program = words.front().substr(words.front().rfind('/') + 1);
  program.erase(program.find_last_not_of("0123456789.") + 1);
  const auto script = std::find_if_not(words.begin() + 1, words.end(), [](const std::string& word) {
    return is_among(word, "-u -e -x -l -B -O -eu -ex");
  });
  const bool is_given = script != words.end() &&
                        is_among(program, "python bash sh zsh Rscript julia") &&
                        !script->starts_with('-') && script->find("%{") == std::string::npos;
  return is_given ? *script : "";
}

std::string fault_of_output(const std::string& output) {
  struct stat file {};
  const std::string known = output.substr(0, output.find("%{"));
  const bool is_found = !known.empty() && ::stat(known.c_str(), &file) == 0;
  if (is_found && known == output && S_ISDIR(file.st_mode))
    return formatted("--output {} is a folder; name a file in it", quoted_value(output));
  if (!is_found && !known.empty() && errno == ENOTDIR)
    return formatted("--output {} has a file where it needs a folder", quoted_value(output));
  return "";
}

std::string unfilled_name(const Spec& spec) {
  const std::string name = protocol::with_task_filled(spec.name, 0, {0, spec.plan.params});
  if (name.find("%{param.") == std::string::npos && name.find("%{task.") == std::string::npos)
    return "";
  return formatted("--name {} has a placeholder that no task fills; check its spelling",
                   quoted_value(spec.name));
}

std::string ignored_directives(const std::string& script) {
  Strings advice;
  bool has_any = false;
  for (const std::string& line : split(head_of(script), "\r\n")) {
    const Strings words = line.starts_with("#SBATCH") ? split(line, " \t=") : Strings();
    has_any = has_any || words.size() > 1;
    const std::string_view ours = words.size() > 1 ? in_place_of_slurms(words[1]).value_or("") : "";
    const std::string flag(ours.substr(0, ours.find(' ')));
    if (!flag.empty() && std::count(advice.begin(), advice.end(), flag) == 0)
      advice.push_back(flag);
  }
  if (!has_any) return "";
  return formatted(
      "the #SBATCH lines of {} are ignored; give {} to submit instead, or use the sbatch in "
      "'gpu-lease slurm-path'",
      quoted_value(script), advice.empty() ? "any options" : join(advice, ", "));
}

std::string pasted_text(const Strings& words) {
  for (const std::string& word : words) {
    // A dash that stands alone is more likely part of a sentence.
    if ((starts_with_pasted_dash(word) && word.size() > 3) ||
        (word.starts_with('-') && starts_with_pasted_dash(word.substr(1))))
      return formatted(
          "{} has a dash from a document, and will not be read as a flag; type it anew",
          quoted_value(word));
  }
  return "";
}

bool is_name_of(const Option& option, const std::string& flag) {
  const Strings names = split(option.names, ",");
  return std::find(names.begin(), names.end(), flag) != names.end();
}

/// After --, a flag is the program's own, and only one that wants more GPUs than the job gets is
/// odd.
std::string misplaced_flags(const Strings& words, const JobRequest& job, const SubmitLine& line) {
  const Script& script = job.spec.script;
  const auto own_end = line.arguments.end() - (script.shell ? 0 : std::ssize(script.arguments));
  const bool is_set_apart = script.shell || std::count(line.arguments.begin(), own_end, "--") > 0;
  const auto flag_in = [](const std::string& word) { return word.substr(0, word.find('=')); };
  Strings misplaced;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string flag = flag_in(words[i]);
    if (!flag.starts_with("--") && flag != "-g" && flag != "-t") continue;
    const auto option = std::find_if(line.options.begin(), line.options.end(),
                                     [&](const Option& one) { return is_name_of(one, flag); });
    if (option == line.options.end()) continue;
    const bool was_given =
        std::any_of(line.arguments.begin(), own_end,
                    [&](const std::string& word) { return is_name_of(*option, flag_in(word)); });
    const std::string value = flag != words[i]       ? words[i].substr(flag.size() + 1)
                              : i + 1 < words.size() ? words[i + 1]
                                                     : "";
    const bool wants_more = flag == "--gpus" && to_integer<int>(value) > job.spec.gpus.count;
    if (!was_given && (!is_set_apart || wants_more)) misplaced.push_back(flag);
  }
  if (misplaced.empty()) return "";
  return formatted(
      "{} after the command goes to {} and not to submit; put submit's options before the command",
      join(misplaced, ", "), quoted_value(words.front()));
}

std::string cut_brackets(const SweepPlan& plan) {
  for (const std::string& param : plan.separator.empty() ? plan.params : Strings()) {
    const auto count = [](const std::string& value, std::string_view marks) {
      return std::count_if(value.begin(), value.end(),
                           [&](char one) { return marks.find(one) != std::string_view::npos; });
    };
    for (const std::string& value : split(param.substr(param.find('=') + 1), ",")) {
      if (count(value, "([{") == count(value, ")]}")) continue;
      return formatted(
          "--param is cut at every comma, so one value is {}; add --separator ';' and put ; "
          "between "
          "the values",
          quoted_value(value));
    }
  }
  return "";
}

bool could_be_made_right(const JobRequest& job, const std::string& program,
                         const SubmitLine& line) {
  if (program.find_first_of(" =") != std::string::npos) return false;
  if (job.spec.conditions != Conditions() || job.terms.held) return true;
  // A job that is ahead in the queue may be the one that builds or installs it.
  return !os::exists(program) && line.has_earlier_jobs();
}

}  // namespace

Result<Strings> find_mistakes(const JobRequest& job, const SubmitLine& line) {
  constexpr size_t kMostWarnings = 5;
  constexpr size_t kMostLookedUp = 100;
  const Script& script = job.spec.script;
  Strings warnings;
  const auto warn = [&warnings](const std::string& text) {
    if (!text.empty() && warnings.size() < kMostWarnings &&
        std::count(warnings.begin(), warnings.end(), text) == 0)
      warnings.push_back(text);
  };
  if (const std::string fault = fault_of_output(script.output); !fault.empty())
    return fail(Code::kUsage, "{}", fault);
  warn(cut_brackets(job.spec.plan));
  warn(unfilled_name(job.spec));
  if (!job.spec.plan.file.empty()) warn(ignored_directives(job.spec.plan.file));
  std::set<std::string> looked_up;
  const Strings& lines = job.spec.plan.commands.empty() ? script.arguments : job.spec.plan.commands;
  for (size_t i = 0; i < (script.shell ? lines.size() : 1); ++i) {
    const Strings words = script.shell ? split(lines[i], " \t") : lines;
    warn(pasted_text(words));
    warn(misplaced_flags(words, job, line));
    const auto [folder, start] = script.shell ? first_command(lines[i]) : FirstCommand{"", lines};
    // A line with || is ready for a failure.
    if (looked_up.size() == kMostLookedUp ||
        (script.shell && lines[i].find("||") != std::string::npos))
      continue;
    if (!folder.empty() && !os::exists(folder)) {
      looked_up.insert(folder);
      warn(formatted("there is no folder {} here; check its spelling", quoted_value(folder)));
      continue;
    }
    if (start.empty() || (script.shell && is_shells_own(start.front()))) continue;
    const auto located = [&folder = folder](const std::string& path) {
      return path.starts_with('/') ? path : folder + path;
    };
    const std::string program =
        start.front().find('/') != std::string::npos ? located(start.front()) : start.front();
    const std::string given = script_of(start);
    const std::string file = given.empty() ? program : located(given);
    if (!looked_up.insert(program + file).second) continue;
    const std::string fault = fault_of_program(program, script.variables);
    // Bash may know of commands that nothing here shows.
    if (!fault.empty() && !script.shell && !could_be_made_right(job, program, line))
      return fail(Code::kUsage, "{}", fault);
    warn(fault);
    if (!given.empty() && !os::exists(file))
      warn(formatted("there is no file {} here; check its spelling", quoted_value(file)));
    warn(ignored_directives(file));
  }
  return warnings;
}

}  // namespace gl::cli
