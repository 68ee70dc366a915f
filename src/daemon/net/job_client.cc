#include "daemon/net/job_client.h"

#include "protocol/codec.h"

namespace gl::daemon {

void SupervisorClient::tell(const protocol::Event& event) {
  if (const auto link = connection_.lock()) link->send(protocol::encode_event(event));
}

void SupervisorClient::refuse(const Error& error) {
  if (const auto link = connection_.lock()) link->refuse(error);
}

bool SupervisorClient::is_open() const {
  const auto link = connection_.lock();
  return link && link->is_open();
}

bool SupervisorClient::is_behind() const {
  const auto link = connection_.lock();
  return link && link->has_unsent();
}

void SupervisorClient::catch_up() {
  if (const auto link = connection_.lock()) link->catch_up();
}

void ReplyClient::tell(const protocol::Event& event) {
  const auto link = SupervisorClient::connection();
  if (!link) return;
  if (const auto* grant = std::get_if<protocol::Granted>(&event)) {
    has_grant_ = true;
    link->reply(encode_(*grant));
  } else if (const auto* done = std::get_if<protocol::Done>(&event)) {
    if (!has_grant_) return link->refuse({Code::kCancelled, done->reason});
    if (at_end_ == kClose) link->close();
  }
}

}  // namespace gl::daemon
