#pragma once

#include <array>
#include <map>

#include "daemon/jobs/journal.h"
#include "daemon/report/views.h"
#include "daemon/runtime/config.h"
#include "daemon/runtime/user_names.h"
#include "protocol/helpers.h"
#include "store/sqlite_store.h"

namespace gl::daemon {

/// Stores the notices that jobs give rise to, and has them sent: on each channel one at a time.
class Notifier {
 public:
  struct Parts {
    Loop& loop;
    const Config& config;
    const JobTable& table;
    Journal& journal;
    JobEngine& engine;
    UserNames& users;
    const Views& views;
    const JobFiles& files;
    std::string database;
  };

  explicit Notifier(Parts parts)
      : parts_(std::move(parts)), next_(parts_.loop), worker_(parts_.loop, 1) {}

  Result<> load(store::SqliteStore& store);
  void on_change(const JobChange& change);
  /// Call each second.
  void notice_near_limits();
  void warn(const Job& job, const std::string& text);
  void warn(UserId uid, const std::string& text);
  /// Tells the admins.
  void alert(const std::string& text);
  /// The latest failure to send on a channel, unless one has been sent since.
  [[nodiscard]] const std::optional<std::string>& failure(Channel channel) const {
    return outboxes_.at(static_cast<size_t>(channel)).failure;
  }

  /// Whether mail has any way out.
  [[nodiscard]] bool can_mail() const;
  [[nodiscard]] bool busy() const;

  /// Where a user's mail goes if a job names no address; empty if nowhere.
  std::string address_of(UserId uid);

  /// Tries once to send the message, without storing it.
  void attempt(const protocol::Delivery& delivery,
               const std::function<void(const protocol::DeliveryResult&)>& done);

 private:
  struct Outbox {
    std::set<std::pair<Duration, int64_t>> by_due_time;
    Duration closed_until{};  ///< The server has asked for a pause.
    bool sending = false;
    std::optional<std::string> failure;
  };

  void post(Notice notice, bool has_address);
  void post(const Job& job, NoticeKind kind, const std::string& text = "");
  void keep(const Notice& notice);
  void send_those_due();
  void send(const Notice& notice);
  void deliver(const Notice& notice, const protocol::Delivery& delivery);
  void on_result(Notice notice, const protocol::DeliveryResult& result);

  Parts parts_;
  std::map<int64_t, Notice> notices_;
  std::array<Outbox, names_of(Channel{}).size()> outboxes_;
  int64_t last_id_ = 0;
  Timer next_;
  bool look_is_due_ = false;
  Workers worker_;
};

}  // namespace gl::daemon
