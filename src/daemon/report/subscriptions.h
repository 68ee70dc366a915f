#pragma once

#include <map>
#include <memory>

#include "daemon/net/connection.h"
#include "daemon/report/views.h"
#include "daemon/runtime/user_names.h"

namespace gl::daemon {

/// The clients that wait for one job to start or end, and those that follow every event. A follower
/// that is behind loses events, and is told so.
class Subscriptions {
 public:
  Subscriptions(const Views& views, UserNames& users) : views_(views), users_(users) {}

  void add_waiter(Connection& client, JobId id, bool until_started);
  Result<> add_follower(Connection& client);
  [[nodiscard]] bool has_followers() const { return !followers_.empty(); }

  void on_change(const JobChange& change);
  /// Sends the followers an event if the GPUs have changed.
  void tell_of_gpus();
  /// Sends the events that were waiting for a user's name.
  void send_pending();

 private:
  using Client = std::shared_ptr<Connection>;
  /// The parts of a job whose change is worth an event.
  using Summary = std::tuple<JobState, Phase, int, Terms, bool>;

  void answer_waiters(const Job& job);
  void tell_of(const Job& job);
  void broadcast(const std::string& line);

  const Views& views_;
  UserNames& users_;
  std::map<JobId, std::map<Client, bool>> waiters_;  ///< True for those that wait for the start.
  std::map<Client, bool> followers_;                 ///< True for those that have missed events.
  std::map<JobId, Summary> last_told_;
  std::string last_gpus_event_;
  std::vector<protocol::JobView> pending_;
};

}  // namespace gl::daemon
