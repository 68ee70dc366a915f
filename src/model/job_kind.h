#pragma once

#include <array>
#include <string_view>

namespace gl {

enum class JobKind {
  kForeground,   ///< `gpu-lease run`: lasts as long as its processes.
  kConnection,   ///< The `lease` request: lasts as long as its connection.
  kBackground,   ///< `submit`: the daemon starts its supervisor.
  kSweep,        ///< Stands for its tasks, which are background jobs. It has no GPU itself.
  kReservation,  ///< `reserve`: GPUs with no command, for the jobs that run inside it.
  kAdopted,      ///< `adopt`: a process that was on its GPUs already.
  kExternal,     ///< Another scheduler's job. That scheduler looks after its processes.
};

constexpr auto names_of(JobKind /*unused*/) {
  return std::to_array<std::string_view>(
      {"foreground", "connection", "background", "sweep", "reservation", "adopted", "external"});
}

/// The process or connection that a job depends on, which decides what its going away means.
enum class Keeper {
  kNone,        ///< The job has none.
  kSupervisor,  ///< The job is lost, unless the supervisor has reported the command's end first.
  kProcess,     ///< It is the job's own work, which has ended.
  kConnection,  ///< The lease is over.
};

/// Which of the admin's time limits apply.
enum class LimitClass { kNone, kRun, kSubmit };

/// All that differs between the kinds of job.
struct KindRules {
  Keeper keeper;
  LimitClass limits;
  bool has_client;    ///< A client waits for the GPUs. Otherwise the job can be held.
  bool has_command;   ///< It has processes of its own to follow.
  bool is_launched;   ///< The daemon starts its supervisor, and can retry it.
  bool is_submitted;  ///< It has a directory, and can be rerun.
  bool is_durable;    ///< It is still there after a reboot.
  bool is_ours;       ///< gpu-lease may end it, and tells its owner of its end.
};

// clang-format off
inline constexpr auto kKindRules = std::to_array<KindRules>({
  // keeper             limits               client command launched submitted durable ours
  {Keeper::kSupervisor, LimitClass::kRun,    true,  true,   false,   false,    false,  true},   // foreground
  {Keeper::kConnection, LimitClass::kRun,    true,  false,  false,   false,    false,  true},   // connection
  {Keeper::kSupervisor, LimitClass::kSubmit, false, true,   true,    true,     true,   true},   // background
  {Keeper::kNone,       LimitClass::kSubmit, false, false,  false,   true,     true,   true},   // sweep
  {Keeper::kNone,       LimitClass::kSubmit, false, false,  false,   false,    true,   true},   // reservation
  {Keeper::kProcess,    LimitClass::kRun,    false, true,   false,   false,    false,  true},   // adopted
  {Keeper::kNone,       LimitClass::kNone,   true,  false,  false,   false,    false,  false},  // external
});
// clang-format on

}  // namespace gl
