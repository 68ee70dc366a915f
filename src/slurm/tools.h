#pragma once

#include "base/error.h"
#include "base/text.h"

namespace gl::slurm {

/// `[cluster]` of the user's configuration, or else of the machine's.
struct Settings {
  std::string partition;
  std::string account;
};
Result<Settings> load_settings();

Result<std::string> find_tool(const std::string& name);
/// The output of one of Slurm's commands. Its complaint becomes an error of ours.
Result<std::string> ask(const Strings& command, std::string_view input = "");
/// For sbatch, which passes the environment on to the job.
Result<std::string> ask(const Strings& command, std::string_view input, const Strings& environment);

/// A row for each line of `squeue` or `sinfo`, with these fields.
Result<std::vector<Strings>> ask_rows(Strings command, const Strings& fields);

/// Where logs go. Homes are shared by a cluster's nodes.
std::string logs_folder();

}  // namespace gl::slurm
