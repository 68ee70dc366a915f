#include "daemon/host/launcher.h"

#include <sys/socket.h>

#include <csignal>

#include "daemon/runtime/helper_process.h"
#include "os/cgroup.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/codec.h"
#include "protocol/helpers.h"

namespace gl::daemon {

Result<std::shared_ptr<Connection>> Launcher::launch(const Job& job, const std::string& cgroup,
                                                     const Identity& identity) {
  auto pair = os::socket_pair();
  if (!pair) return fail(Code::kBusy, "{}", pair.error().message);
  os::ask_for_writers(pair->ours);

  std::vector<Result<os::Fd>> opened;
  opened.push_back(files_.open_log(job, "stdout"));
  opened.push_back(files_.open_log(job, "stderr"));
  if (!cgroup.empty()) opened.emplace_back(os::Cgroup(cgroup).open());
  if (job.spec->script.interactive) opened.push_back(files_.listen_for_terminal(job));
  std::vector<int> descriptors{pair->theirs.get()};
  for (const Result<os::Fd>& file : opened) {
    if (!file) return pass_on(file);
    descriptors.push_back(file->get());
  }

  const protocol::SpawnOrder order{job.id, identity, socket_, !cgroup.empty()};
  if (auto sent = send_order(protocol::encode_record(order), descriptors); !sent)
    return fail(Code::kBusy, "{}", sent.error().message);
  auto connection = server_->adopt(std::move(pair->ours), {.uid = job.uid});
  connection->start_later();
  return connection;
}

Result<os::Fd> Launcher::try_paths(const Job& job, const Identity& identity) {
  auto pair = os::socket_pair();
  if (!pair) return pass_on(pair);
  // A launcher for this order alone, as nothing would notice if the usual one were stopped.
  const auto helper = start_helper(loop_, "gpu-lease-launcher", {}, os::Framing::kPackets);
  if (!helper) return pass_on(helper);
  const protocol::SpawnOrder order{.job = job.id, .identity = identity, .only_try_paths = true};
  if (!os::send_packet(helper->socket, protocol::encode_record(order), {pair->theirs.get()}))
    return os::cannot("reach", "the launcher");
  const Script& script = job.spec->script;
  const size_t placeholder = script.output.find("%{");
  const std::string output = placeholder == 0 ? "." : script.output.substr(0, placeholder);
  os::send_some(pair->ours, script.directory + '\0' + output);
  ::shutdown(pair->ours.get(), SHUT_WR);
  return std::move(pair->ours);
}

void Launcher::dismiss() {
  if (process_.socket) os::send_signal(process_.process, SIGKILL);
  process_ = {};
}

Result<> Launcher::send_order(const std::string& order, const std::vector<int>& descriptors) {
  if (process_.socket && os::send_packet(process_.socket, order, descriptors)) return {};
  // There is none yet, or it has died or fallen behind. The old one exits when its socket closes.
  auto fresh = start_helper(loop_, "gpu-lease-launcher", {}, os::Framing::kPackets);
  if (!fresh) return pass_on(fresh);
  if (const auto old = os::inspect_process(process_.process.pid); old && old->stopped) dismiss();
  process_ = std::move(*fresh);
  if (os::send_packet(process_.socket, order, descriptors)) return {};
  return os::cannot("reach", "the launcher");
}

}  // namespace gl::daemon
