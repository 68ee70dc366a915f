#include "daemon/host/linux_processes.h"

#include <csignal>

#include "daemon/host/process_list.h"
#include "os/container.h"

namespace gl::daemon {

std::optional<os::ProcessInfo> LinuxProcesses::inspect(int pid) const {
  return os::inspect_process(pid);
}

std::optional<UserId> LinuxProcesses::user_of(int pid) const { return os::user_of(pid); }

std::optional<uint64_t> LinuxProcesses::mark_of(int pid) const { return os::mark_of(pid); }

std::vector<JobId> LinuxProcesses::jobs_around(int pid) const {
  return cgroups_.locate(pid).inside;
}

std::optional<UserId> LinuxProcesses::container_starter(int pid) const {
  return os::starter_of_container(pid);
}

Registration LinuxProcesses::watch_exit(const ProcessId& process, Callback on_exit) {
  os::Fd pidfd = os::open_process(process);
  if (!pidfd) return nullptr;
  auto watch = std::make_shared<FdWatch>(loop_, std::move(pidfd));
  watch->once(FdWatch::kReadable, std::move(on_exit));
  return watch;
}

void LinuxProcesses::pause(const ProcessId& process) { os::send_signal(process, SIGSTOP); }

void LinuxProcesses::list(TreeQuery query, std::function<void(const TreeAnswer&)> done) {
  if (is_plainly_empty(query)) return done({});
  pending_.push_back({std::move(query), std::move(done)});
  if (!is_searching_) search();
}

void LinuxProcesses::search() {
  is_searching_ = !pending_.empty();
  if (!is_searching_) return;
  // The callbacks stay with the batch, so that whatever they hold is released on the loop.
  worker_.run([this, batch = std::exchange(pending_, {})]() mutable -> Callback {
    os::MarkIndex marks;
    for (Pending& one : batch) {
      TreeAnswer answer = list_processes(one.query, marks);
      loop_.post([one = std::move(one), answer = std::move(answer)] { one.done(answer); });
    }
    return [this] { search(); };
  });
}

}  // namespace gl::daemon
