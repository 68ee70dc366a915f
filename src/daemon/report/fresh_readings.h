#pragma once

#include <list>

#include "daemon/host/monitor.h"
#include "daemon/net/connection.h"
#include "daemon/runtime/user_names.h"
#include "daemon/scheduling/releases.h"
#include "protocol/views.h"

namespace gl::daemon {

/// Holds requests back until the driver has answered, so that they see the GPUs as they are now.
class FreshReadings {
 public:
  struct Parts {
    Clock& clock;
    Backlog& backlog;
    Monitor& monitor;
    Releases& releases;
    const GpuProcesses& processes;
    UserNames& users;
    PerUserThrottle& throttle;
  };
  using WhenFresh = std::function<void(const protocol::Freshness&)>;
  using WhenKnown = std::function<void(const Result<>&)>;

  explicit FreshReadings(Parts parts) : parts_(parts) {}

  /// Waits for the backlog. Then calls back when a new reading has been acted on and users' names
  /// are known, or after a moment without them: a hung driver must not hang a command. That is done
  /// in the client's turn, and not at all if the client has gone.
  void when_fresh(Connection& client, WhenFresh callback,
                  Duration patience = std::chrono::milliseconds(250));
  /// The same without a new reading, for what is asked often and needs none.
  void when_settled(Connection& client, Callback callback);
  /// Calls back when the GPUs are known, with an error if the driver does not tell them in time.
  void when_gpus_known(WhenKnown callback);

  /// Call after each reading, once the rest of the daemon has acted on the reading.
  void on_reading();
  void answer_those_ready();

 private:
  struct Request {
    Request(Clock& clock, ReadingSeq needed, WhenFresh then)
        : reading(needed), callback(std::move(then)), deadline(clock) {}

    ReadingSeq reading;
    WhenFresh callback;
    Timer deadline;
  };
  using Requests = std::list<Request>;

  void ask_driver(const WhenFresh& callback, Duration patience);
  void on_patience_over(Requests::iterator request, Duration latest);
  void answer(Requests::iterator request);

  Parts parts_;
  Requests requests_;
  std::vector<WhenKnown> awaiting_gpus_;
};

}  // namespace gl::daemon
