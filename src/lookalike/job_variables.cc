#include "lookalike/job_variables.h"

#include <algorithm>

#include "launch/batch_script.h"
#include "lookalike/values.h"
#include "os/files.h"

namespace gl::lookalike {
namespace {

/// What a login would set, and what says which job this is and where its daemon is.
bool is_always_exported(std::string_view variable) {
  const auto starts = {"HOME=",
                       "USER=",
                       "LOGNAME=",
                       "SHELL=",
                       "LANG=",
                       "XDG_STATE_HOME=",
                       "GPU_LEASE_",
                       "SLURM",
                       "CUDA_VISIBLE_DEVICES=",
                       "CUDA_DEVICE_ORDER=",
                       "ROCR_VISIBLE_DEVICES=",
                       "HIP_VISIBLE_DEVICES="};
  return std::any_of(starts.begin(), starts.end(),
                     [&](const char* start) { return variable.starts_with(start); });
}

}  // namespace

Strings variables_for(const Given& given, const Shape& shape, const Strings& labels) {
  Strings variables;
  const auto fill = [&](std::string_view names, const std::string& value) {
    for (const std::string& name : split(names, " "))
      variables.push_back(formatted("SLURM_{}={}", name, value));
  };
  const auto set = [&](std::string_view names, const auto& value) {
    if (const std::string text = formatted("{}", value); !text.empty())
      fill(names, as_literal(text));
  };
  fill("JOB_ID JOBID", "%{job.id}");
  variables.push_back(formatted("{}=%{{job.id}}", launch::kOwnSlurmJobVariable));
  variables.push_back("SLURMD_NODENAME=" + node_name());
  set("JOB_NODELIST NODELIST SUBMIT_HOST TOPOLOGY_ADDR", node_name());
  set("JOB_NUM_NODES NNODES", 1);
  set("NODEID PROCID LOCALID GTIDS", 0);
  set("CLUSTER_NAME", kClusterName);
  set("SUBMIT_DIR", os::real_path("."));
  set("JOB_UID", ::geteuid());
  set("JOB_GID", ::getegid());
  for (const auto& [name, label] : {std::pair{"JOB_NAME", "name"},
                                    {"JOB_USER", "user"},
                                    {"JOB_PARTITION", "partition"},
                                    {"JOB_ACCOUNT", "account"},
                                    {"JOB_QOS", "qos"}})
    set(name, label_of(labels, label));
  set("CPUS_ON_NODE JOB_CPUS_PER_NODE", shape.cpus);
  set("TASKS_PER_NODE", shape.names_tasks || shape.cpus_per_task > 0 ? shape.tasks : shape.cpus);
  if (shape.names_tasks) set("NTASKS NPROCS", shape.tasks);
  if (shape.cpus_per_task > 0) set("CPUS_PER_TASK", shape.cpus_per_task);
  if (given.has("overcommit")) set("OVERCOMMIT", 1);
  for (const auto& [name, flag] : {std::pair{"NTASKS_PER_NODE", "ntasks-per-node"},
                                   {"NTASKS_PER_GPU", "ntasks-per-gpu"},
                                   {"CPUS_PER_GPU", "cpus-per-gpu"},
                                   {"GPUS", "gpus"},
                                   {"GPUS_PER_NODE", "gpus-per-node"},
                                   {"GPUS_PER_TASK", "gpus-per-task"},
                                   {"GPU_BIND", "gpu-bind"}})
    set(name, given.text(flag));
  if (const auto* memory = given.last_of({"mem", "mem-per-cpu", "mem-per-gpu"})) {
    const auto& [flag, text] = *memory;
    set(flag == "mem" ? "MEM_PER_NODE" : (flag == "mem-per-cpu" ? "MEM_PER_CPU" : "MEM_PER_GPU"),
        (parse_memory(text).value_or(0) + kMiB - 1) / kMiB);
  }
  if (shape.gpus > 0) {
    fill("GPUS_ON_NODE", "%{gpu.count}");
    fill("JOB_GPUS", "%{gpu.index}");
  }
  return variables;
}

std::string as_literal(std::string text) {
  for (size_t at = 0; (at = text.find("%{", at)) != std::string::npos; at += 3)
    text.insert(at, "%");
  return text;
}

Strings apply_export(const Given& given, Strings& environment) {
  const Strings entries = split_list(given.value("export").value_or("ALL"));
  const auto is_named = [&](const std::string& name) {
    return std::find(entries.begin(), entries.end(), name) != entries.end();
  };
  if (!is_named("ALL") && !is_named("all")) {
    std::erase_if(environment, [&](const std::string& variable) {
      return !is_always_exported(variable) && !is_named(variable.substr(0, variable.find('=')));
    });
    if (!is_named("PATH")) environment.push_back("PATH=" + launch::path_with_look_alikes(""));
  }
  Strings assignments;
  for (const std::string& entry : entries) {
    const size_t value = entry.find('=') + 1;
    if (value <= 1) continue;
    // Quotes keep a value's commas.
    const bool is_quoted = entry.size() > value + 1 && entry.back() == entry[value] &&
                           (entry.back() == '"' || entry.back() == '\'');
    assignments.push_back(is_quoted ? entry.substr(0, value) +
                                          entry.substr(value + 1, entry.size() - value - 2)
                                    : entry);
  }
  return assignments;
}

}  // namespace gl::lookalike
