#pragma once

#include "base/text.h"

namespace gl::cli {

// Each takes the arguments after its name, and returns the exit status.

int admin_command(const Strings& arguments);
int adopt_command(const Strings& arguments);
int attach_command(const Strings& arguments);
int completions_command(const Strings& arguments);
int daemon_command(const Strings& arguments);
int doctor_command(const Strings& arguments);
int enter_command(const Strings& arguments);
int exec_command(const Strings& arguments);
int extend_command(const Strings& arguments);
int history_command(const Strings& arguments);
int hold_command(const Strings& arguments);
int ids_command(const Strings& arguments);
int jupyter_command(const Strings& arguments);
int kill_command(const Strings& arguments);
int logs_command(const Strings& arguments);
int priority_command(const Strings& arguments);
int promote_command(const Strings& arguments);
int reserve_command(const Strings& arguments);
int calendar_command(const Strings& arguments);
int why_command(const Strings& arguments);
int release_command(const Strings& arguments);
int rerun_command(const Strings& arguments);
int run_command(const Strings& arguments);
int sge_command(const Strings& arguments);
int events_command(const Strings& arguments);
int mcp_command(const Strings& arguments);
int top_command(const Strings& arguments);
int usage_command(const Strings& arguments);
int web_command(const Strings& arguments);
int shell_command(const Strings& arguments);
int show_command(const Strings& arguments);
int slurm_path_command(const Strings& arguments);
int status_command(const Strings& arguments);
int submit_command(const Strings& arguments);
int update_command(const Strings& arguments);
int wait_command(const Strings& arguments);

}  // namespace gl::cli
