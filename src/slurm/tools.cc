#include "slurm/tools.h"

#include "base/toml.h"
#include "launch/batch_script.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/process.h"
#include "os/process_tree.h"
#include "os/spawn.h"
#include "protocol/config_files.h"

namespace gl::slurm {
namespace {

Error explain(const std::string& tool, const std::string& complaint) {
  const std::string text = join(split(complaint, "\n"), "; ");
  const auto says = [&](std::initializer_list<const char*> phrases) {
    return std::any_of(phrases.begin(), phrases.end(),
                       [&](const char* one) { return text.find(one) != std::string::npos; });
  };
  if (says({"Invalid job id"})) return {Code::kNotFound, "Slurm has no such job"};
  if (says({"permission denied", "Permission denied"}))
    return {Code::kDenied, formatted("Slurm does not allow it ({})", text)};
  if (tool == "sbatch" && says({"timed out"}))
    return {Code::kNoDaemon,
            formatted("Slurm did not answer ({}), so the job may or may not be queued; look at "
                      "squeue",
                      text)};
  if (says({"Unable to contact", "configuration source", "config file", "slurm.conf", "timed out",
            "uthenticat"}))
    return {Code::kNoDaemon, formatted("cannot reach Slurm ({}); see whether sinfo works", text)};
  if (says({"dependency problem"}))
    return {Code::kUsage,
            "--after names a job that Slurm does not know, or has forgotten; leave that one out"};
  return {tool == "sbatch" ? Code::kImpossible : Code::kInternal,
          formatted("Slurm refuses: {}", text)};
}

}  // namespace

Result<Settings> load_settings() {
  Settings settings;
  for (const std::string& file :
       {std::string(protocol::kMachineConfig), protocol::personal_config()}) {
    try {
      const toml::table document = toml::parse(os::read_file(file).value_or(""));
      settings.partition = document["cluster"]["partition"].value_or(settings.partition);
      settings.account = document["cluster"]["account"].value_or(settings.account);
    } catch (const toml::parse_error& error) {
      return fail(Code::kUsage, "{}, line {}: {}", file, error.source().begin.line,
                  error.description());
    }
  }
  return settings;
}

Result<std::string> find_tool(const std::string& name) {
  for (const std::string& folder : split(os::environment_value("PATH").value_or("/usr/bin"), ":")) {
    auto found = os::find_program(name, folder);
    // Our own look-alike would queue the job on this machine.
    if (found && !os::real_path(*found).ends_with(launch::kLookAlikeProgram))
      return std::move(*found);
  }
  return fail(Code::kNoDaemon,
              "the back end is Slurm, but {} is not on PATH; install Slurm's client, or set "
              "GPU_LEASE_BACKEND=local",
              name);
}

Result<std::string> ask(const Strings& command, std::string_view input) {
  // These would change the rows and columns.
  Strings environment = os::own_environment();
  std::erase_if(environment, [](const std::string& one) {
    return one.starts_with("SQUEUE_") || one.starts_with("SINFO_") || one.starts_with("SCANCEL_") ||
           one.starts_with("SLURM_TIME_FORMAT=");
  });
  environment.emplace_back("SLURM_TIME_FORMAT=%s");
  return ask(command, input, environment);
}

Result<std::string> ask(const Strings& command, std::string_view input,
                        const Strings& environment) {
  auto tool = find_tool(command.front());
  if (!tool) return tool;
  Strings words = command;
  words.front() = *tool;
  auto answer = os::capture(words, environment, input);
  if (!answer) return fail(Code::kNoDaemon, "{}", answer.error().message);
  if (answer->status != 0)
    return Failure(explain(command.front(), answer->errors + answer->output));
  return std::move(answer->output);
}

Result<std::vector<Strings>> ask_rows(Strings command, const Strings& fields) {
  // Other people's job names can hold any separator that they can guess.
  const std::string separator = formatted("|{:x}|", os::new_mark());
  command.insert(command.end(),
                 {"--noheader", "--Format=" + join(fields, ",", [&](const std::string& field) {
                                  return formatted("{}:{}", field, separator);
                                })});
  const auto output = ask(command);
  if (!output) return pass_on(output);
  std::vector<Strings> rows;
  for (size_t at = 0, end = 0; (end = output->find(separator, at)) != std::string::npos;
       at = end + separator.size()) {
    if (rows.empty() || rows.back().size() == fields.size()) rows.emplace_back();
    const std::string_view cell = trim(std::string_view(*output).substr(at, end - at));
    rows.back().emplace_back(cell == "(null)" || cell == "N/A" ? "" : cell);
  }
  if (!rows.empty() && rows.back().size() < fields.size()) rows.pop_back();
  return rows;
}

std::string logs_folder() {
  const std::string home = os::environment_value("HOME").value_or("");
  return os::environment_value("XDG_STATE_HOME").value_or(home + "/.local/state") +
         "/gpu-lease/slurm";
}

}  // namespace gl::slurm
