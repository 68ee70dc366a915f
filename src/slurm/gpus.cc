#include "slurm/gpus.h"

#include <algorithm>
#include <set>

#include "model/job_request.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

/// From "gpu:2(IDX:0-1,3)".
std::vector<int> indices_in(std::string_view text) {
  std::vector<int> indices;
  for (size_t at = text.find("(IDX:"); at != std::string_view::npos;
       at = text.find("(IDX:", at + 1)) {
    for (const std::string& range : split(text.substr(at + 5, text.find(')', at) - at - 5), ",")) {
      const auto first = to_integer<int>(range.substr(0, range.find('-')));
      const int last = to_integer<int>(range.substr(range.find('-') + 1)).value_or(-1);
      for (int index = first.value_or(0); first && index <= last && indices.size() < kMostGpus;
           ++index)
        indices.push_back(index);
    }
  }
  return indices;
}

/// Each entry of a list like "gpu:h100:4(S:0),mps:100", split at its colons.
std::vector<Strings> resources_in(const std::string& gres) {
  std::vector<Strings> resources;
  for (const std::string& resource : split(gres, ","))
    resources.push_back(split(resource.substr(0, resource.find('(')), ":"));
  return resources;
}

}  // namespace

std::map<JobId, std::map<std::string, std::vector<int>>> gpus_by_job(const Strings& ids) {
  Strings command{"scontrol", "--details", "show", "job"};
  command.insert(command.end(), ids.begin(), ids.end());
  std::map<JobId, std::map<std::string, std::vector<int>>> gpus;
  JobId id = 0;
  for (const std::string& line : split(ask(command).value_or(""), "\n")) {
    const Strings words = split(line, " ");
    if (line.starts_with("JobId=")) id = to_integer<JobId>(words.front().substr(6)).value_or(0);
    if (line.starts_with("     Nodes="))
      gpus[id][words.front().substr(6)] = indices_in(words.back());
  }
  return gpus;
}

Result<std::vector<protocol::GpuView>> list_gpus() {
  const auto nodes = ask_rows({"sinfo", "--Node"}, {"NodeList", "Gres", "GresUsed", "StateLong"});
  if (!nodes) return pass_on(nodes);
  std::vector<protocol::GpuView> gpus;
  std::set<std::string> listed;
  for (const Strings& node : *nodes) {
    if (!listed.insert(node[0]).second) continue;  // Once for each partition.
    const std::vector<int> used = indices_in(node[2]);
    int index = 0;
    for (const Strings& parts : resources_in(node[1])) {
      for (int left = parts.size() > 1 && parts[0] == "gpu"
                          ? to_integer<int>(parts.back()).value_or(0)
                          : 0;
           left > 0; --left, ++index) {
        const std::string& state = node[3];
        const bool down =
            state.starts_with("down") || state.starts_with("fail") || state.starts_with("inval");
        gpus.push_back({.names = {index, "", kUnknownNumber},
                        .model = parts.size() > 2 ? parts[1] : "",
                        .state = std::count(used.begin(), used.end(), index) > 0 ? GpuState::kLeased
                                 : down                                          ? GpuState::kFailed
                                 : state.starts_with("drain") ? GpuState::kDrained
                                 : state.ends_with('*')       ? GpuState::kUnknown
                                                              : GpuState::kFree,
                        .node = node[0]});
      }
    }
  }
  return gpus;
}

Result<std::string> type_of(const std::string& model) {
  if (model.empty()) return "";
  const auto rows = ask_rows({"sinfo"}, {"Gres"});
  if (!rows) return pass_on(rows);
  std::set<std::string> types;
  for (const Strings& row : *rows) {
    for (const Strings& parts : resources_in(row[0])) {
      if (parts.size() == 3 && parts[0] == "gpu") types.insert(parts[1]);
    }
  }
  for (const std::string& type : types) {
    if (lower(type) == lower(model) || GpuRequest{.model = model}.accepts({.model = type}))
      return type + ":";
  }
  return fail(Code::kImpossible, "--model {} matches no GPU; the cluster has {}",
              quoted_value(model),
              types.empty() ? "no named types" : join(Strings(types.begin(), types.end()), ", "));
}

}  // namespace gl::slurm
