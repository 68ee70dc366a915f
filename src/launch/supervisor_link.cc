#include "launch/supervisor_link.h"

#include <algorithm>

#include "os/clock.h"
#include "os/socket.h"
#include "protocol/codec.h"

namespace gl::launch {

constexpr Duration kLongestRetryDelay = std::chrono::milliseconds(250);

void SupervisorLink::send(const protocol::ClientMessage& message) const {
  if (socket_) os::send_all(socket_.get(), protocol::encode_request(message));
}

void SupervisorLink::report(const protocol::FinishRequest& report) {
  report_ = report;
  send(report);
}

bool SupervisorLink::receive(const Handler& handle) {
  const ssize_t got = os::receive_some(socket_, input_);
  const bool open = got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
  while (const auto line = os::take_line(input_)) {
    const auto decoded = protocol::decode_event(*line);
    if (!decoded) {
      if (!handle(pass_on(decoded))) return true;
    } else if (const auto& event = *decoded) {
      retry_delay_ = {};
      if (const auto* stop = std::get_if<protocol::UnstoredStop>(&*event)) unstored_stop_ = *stop;
      if (!handle(*event)) return true;
    }
  }
  if (open || !socket_) return true;
  retry_later();
  return false;
}

void SupervisorLink::back_off() {
  retry_delay_ = kLongestRetryDelay;
  retry_later();
}

void SupervisorLink::close() {
  socket_.reset();
  input_.clear();
  retry_due_.reset();
}

void SupervisorLink::retry_later() {
  close();
  retry_delay_ = std::min(retry_delay_ * 2 + Duration(5), kLongestRetryDelay);
  retry_due_ = os::monotonic_time() + retry_delay_;
}

bool SupervisorLink::reconnect(const protocol::ResumeRequest& resume) {
  close();
  socket_ = connect_();
  if (!socket_) {
    retry_later();
    return false;
  }
  if (unstored_stop_) send(*unstored_stop_);
  if (report_) {
    send(*report_);
  } else if (resume.job != 0) {
    send(resume);
  }
  return true;
}

}  // namespace gl::launch
