#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

/// Goes through the active jobs one at a time, as there may be very many.
class ActiveSearch {
 public:
  ActiveSearch(const Browsing& with, protocol::SearchRequest request, protocol::SearchWords words)
      : with_(with), found_{std::move(request), std::move(words)} {}

  /// Returns false if none is left.
  bool look_at_next() {
    const auto next = with_.table.all().upper_bound(last_);
    if (next == with_.table.all().end()) return false;
    look_at(next->second);
    return true;
  }

  [[nodiscard]] protocol::SearchReply reply() const {
    protocol::SearchReply reply = with_.views.search(found_);
    for (const auto& [uid, name] : owners_) reply.users.push_back(name);
    return reply;
  }

 private:
  // A sweep comes before its tasks, and stands for them if it matches.
  void look_at(const Job& job) {
    last_ = job.id;
    const auto [owner, is_new] = owners_.try_emplace(job.uid);
    if (is_new) owner->second = with_.users.name(job.uid);
    const auto& [request, words, ids] = found_;
    if (!request.user.empty() && request.user != owner->second) return;
    if (request.sweep != 0 && job.sweep_id != request.sweep) return;
    if (ids.contains(job.sweep_id) && !words.names(job.id)) return;
    const Spec& spec = *job.spec;
    if (words.match({job.id, job.state(), owner->second, spec.agent, spec.name, spec.command,
                     job.task, job.terms.held, spec.preemptible}))
      found_.ids.insert(job.id);
  }

  const Browsing& with_;
  Views::Found found_;
  std::map<UserId, std::string> owners_;
  JobId last_ = 0;
};

}  // namespace

Result<> handle(const Browsing& with, const Call& call, const protocol::SearchRequest& request) {
  constexpr size_t kMostRows = 200;
  if (request.limit > kMostRows)
    return fail(Code::kUsage, "a search lists {} queued rows at most; use 'skip' for the others",
                kMostRows);
  auto words = protocol::SearchWords::parse(request.text);
  if (!words) return pass_on(words);
  const auto search = std::make_shared<ActiveSearch>(with, request, std::move(*words));
  with.readings.when_settled(*call.client, [&with, call, search] {
    with.slicer.post([&with, call, search] {
      if (!call.client->is_open()) return false;
      if (search->look_at_next()) return true;
      with.readings.when_settled(*call.client, [call, search] { call.reply(search->reply()); });
      return false;
    });
  });
  return {};
}

}  // namespace gl::daemon
