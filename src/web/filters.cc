#include "web/filters.h"

#include "client/daemon_link.h"
#include "protocol/codec.h"

namespace gl::web {
namespace {

/// Why a job failed or cannot start may name a file of its owner's.
void hide_paths(std::string& reason) {
  if (reason.find('/') == std::string::npos) return;
  reason = join(split(reason, " "), " ", [](const std::string& word) {
    return word.find('/') == std::string::npos ? word : "[path]";
  });
}

void hide_paths(protocol::JobView& job) {
  job.directory = job.stdout_path = job.stderr_path = job.terminal = std::nullopt;
  job.snapshot = {};
  job.request.reset();
  job.slurm_labels.clear();
  hide_paths(job.reason);
  for (PastAttempt& attempt : job.earlier_attempts) hide_paths(attempt.reason);
}

void hide_paths(auto& list) {
  for (protocol::JobView& job : list.jobs) hide_paths(job);
}

}  // namespace

Result<std::string> ask_filtered(const cli::Endpoint& endpoint,
                                 const protocol::ClientMessage& request, Filter filter) {
  auto link = cli::DaemonLink::connect(endpoint);
  const auto line = link ? link->ask_line(request) : pass_on(link);
  return line ? filter(*line) : line;
}

template <typename Reply>
Result<std::string> without_paths(const std::string& line) {
  auto reply = protocol::decode_reply<Reply>(line);
  if (!reply) return pass_on(reply);
  hide_paths(*reply);
  return std::string(trim(protocol::encode_reply(*reply)));
}

template Result<std::string> without_paths<protocol::History>(const std::string&);
template Result<std::string> without_paths<protocol::JobView>(const std::string&);
template Result<std::string> without_paths<protocol::Overview>(const std::string&);
template Result<std::string> without_paths<protocol::SearchReply>(const std::string&);

Result<std::string> unchanged(const std::string& line) {
  // This reads no more of a reply than whether it is an error.
  const auto accepted = protocol::decode_event(line);
  if (!accepted) return pass_on(accepted);
  return line;
}

Error public_error(const Error& error) {
  if (error.code == Code::kBadRequest)
    return {error.code, "the daemon is of another release than this page; restart the older one"};
  const bool is_away = error.code == Code::kNoDaemon || error.code == Code::kStaleSocket ||
                       error.code == Code::kSocketRefused;
  return is_away ? Error{Code::kNoDaemon, "the daemon is away"} : error;
}

}  // namespace gl::web
