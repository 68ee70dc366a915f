#include "term/flag_hints.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/spelling.h"

namespace gl::cli {
namespace {

struct SlurmFlags {
  std::string_view theirs;
  std::string_view ours;  ///< It begins with the flag.
};

constexpr auto kSlurmFlags = std::to_array<SlurmFlags>({
    {"--gres --gpus --gpus-per-node --gpus-per-task -G", "--gpus N"},
    {"--mem --mem-per-cpu --mem-per-gpu",
     "--ram SIZE for the job's host memory, or --memory SIZE for memory on each GPU"},
    {"--cpus-per-task --cpus-per-gpu --mincpus -c", "--cpus N for the whole job"},
    {"--time -t", "--time DURATION, where a bare number is hours"},
    {"--job-name -J", "--name TEXT"},
    {"--dependency -d", "--after ID, or --after-any ID"},
    {"--mail-user --mail-type --mail", "--email ADDRESS"},
    {"--wrap", "--command LINE"},
    {"--output --error -o -e", "--output FILE for both streams"},
    {"--array -a", "--array LIST"},
    {"--signal", "--warn SIGNAL@TIME"},
    {"--constraint -C", "--model NAME"},
    {"--reservation", "--in ID"},
    {"--export", "--env NAME=VALUE; the rest of your environment goes along"},
    {"--nice", "--priority N, where higher goes first"},
    {"--nodes -N", "--nodes N"},
    {"--begin -b", "--begin TIME"},
    {"--hold -H", "--hold"},
    {"-W", "--wait"},
    {"--parsable", "--quiet"},
    {"--pty", "--interactive"},
    {"--me", "--mine"},
    {"--starttime -S", "--since TIME"},
    {"--states", "--state LIST"},
    {"--partition -p --account -A --qos --ntasks --ntasks-per-node --exclusive --nodelist", ""},
});

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  return formatted(" {} ", words).find(formatted(" {} ", word)) != std::string::npos;
}

std::optional<std::string_view> in_place_of_slurms(std::string_view flag) {
  for (const auto& [theirs, ours] : kSlurmFlags) {
    if (is_among(flag, theirs)) return ours;
  }
  return std::nullopt;
}

std::optional<std::string> hint_for_flag(std::string_view flag, const Strings& known) {
  const auto has = [&known](std::string_view name) {
    return std::find(known.begin(), known.end(), name) != known.end();
  };
  if (starts_with_pasted_dash(flag.substr(1))) return "it has a dash from a document; type -- anew";
  if (flag.size() > 2 && has(formatted("-{}", flag))) return formatted("did you mean -{}?", flag);
  if ((flag == "--chdir" || flag == "-D") && has("--gpus"))
    return "a job runs in the current directory, so cd there first";
  if (const auto ours = in_place_of_slurms(flag.starts_with("--") ? flag : flag.substr(0, 2))) {
    if (ours->empty() && has("--gpus")) return "it is Slurm's and has no use here, so leave it out";
    if (has(ours->substr(0, ours->find(' ')))) return formatted("for Slurm's flag, use {}", *ours);
    return std::nullopt;
  }
  const auto close = sure_match(flag, known);
  return close ? std::optional(formatted("did you mean {}?", *close)) : std::nullopt;
}

}  // namespace gl::cli
