#include "web/routes.h"

#include "client/daemon_link.h"
#include "os/clock.h"
#include "web/answer_cache.h"
#include "web/assets.h"
#include "web/filters.h"
#include "web/metrics.h"

namespace gl::web {
namespace {

using namespace std::chrono_literals;
using httplib::Request;
using httplib::Response;

/// With its charset, the library does not spend time on compressing it.
constexpr const char* kJson = "application/json; charset=utf-8";

/// The daemon gets well under the 10 s that Prometheus allows by default.
cli::Endpoint with_deadline(cli::Endpoint endpoint) {
  endpoint.deadline = os::monotonic_time() + 3s;
  return endpoint;
}

uint32_t number_in(const Request& request, const char* name) {
  return to_integer<uint32_t>(request.get_param_value(name)).value_or(0);
}

JobId id_in(const Request& request, const char* name) {
  return to_integer<JobId>(request.get_param_value(name)).value_or(0);
}

/// At least that long ago, and the same for a quarter of an hour, so that pages share the answer.
Duration time_ago(Duration age) {
  const Duration time = os::wall_time() - age;
  return time - time % 15min;
}

/// Returns a name for this version of the page.
std::string add_assets(httplib::Server& server) {
  std::string all;
  for (const Asset& asset : assets()) {
    const bool is_page = asset.name == "page.html";
    const char* type = is_page                       ? "text/html; charset=utf-8"
                       : asset.name.ends_with(".js") ? "text/javascript; charset=utf-8"
                                                     : "text/css; charset=utf-8";
    server.Get(formatted("/{}", is_page ? "" : asset.name),
               [&asset, type](const Request& /*request*/, Response& response) {
                 response.set_content(asset.content.data(), asset.content.size(), type);
               });
    all += asset.content;
  }
  return fingerprint(all);
}

/// The age is as of the page's request, which is a moment that the page knows on its own clock.
std::string envelope(const AnswerCache::Answer& answer, Duration requested_at,
                     const std::string& version) {
  return formatted(R"({{"page":"{}","at":{:.3f},"age_ms":{},"value":{},"error":{}}})", version,
                   std::chrono::duration<double>(answer.answered_at).count(),
                   (requested_at - answer.asked_at).count(),
                   answer.json.empty() ? "null" : answer.json,
                   answer.error ? protocol::encode_error(public_error(*answer.error)) : "null");
}

void add_page_data(httplib::Server& server, const cli::Endpoint& endpoint,
                   const std::string& version) {
  using namespace protocol;
  // Three caches, so that neither a long queue nor a long history holds up the GPUs' figures.
  // Plans and searches go through the whole queue on the daemon's loop, so repeating them may take
  // about a tenth of its time. The records may take about a quarter. That includes the open details
  // of a queued job, for which the daemon works out the job's place and start.
  static AnswerCache present(endpoint, 0);
  static AnswerCache queue(endpoint, 9);
  static AnswerCache records(endpoint, 3);
  const auto add = [&](const char* name, AnswerCache& cache, Filter filter,
                       ClientMessage (*message_for)(const Request&)) {
    server.Get(formatted("/data/{}", name),
               [=, &cache](const Request& request, Response& response) {
                 const Duration now = os::monotonic_time();
                 const auto answer = cache.get(message_for(request), filter,
                                               now - Duration(number_in(request, "max_age_ms")));
                 response.set_content(envelope(answer, now, version), kJson);
               });
  };
  add("status", present, without_paths<Overview>, [](const Request& /*request*/) -> ClientMessage {
    return OverviewRequest{.most_queued = 0};
  });
  add("plan", queue, unchanged,
      [](const Request& /*request*/) -> ClientMessage { return PlanRequest{}; });
  add("active", queue, without_paths<SearchReply>, [](const Request& request) -> ClientMessage {
    return SearchRequest{request.get_param_value("q"), request.get_param_value("user"),
                         id_in(request, "sweep"), number_in(request, "skip"),
                         number_in(request, "limit")};
  });
  add("job", records, without_paths<JobView>, [](const Request& request) -> ClientMessage {
    return ShowRequest{id_in(request, "id"), true};
  });
  add("gpu-use", records, unchanged,
      [](const Request& request) -> ClientMessage { return GpuUseRequest{id_in(request, "id")}; });
  add("ended", records, without_paths<History>, [](const Request& request) -> ClientMessage {
    constexpr uint32_t kMostRows = 200;
    const JobId sweep = id_in(request, "sweep");
    return HistoryRequest{
        .user = request.get_param_value("user"),
        .sweep = sweep,
        .limit = static_cast<int>(std::min(number_in(request, "limit"), kMostRows)),
        .folded = sweep == 0,
        .text = request.get_param_value("q"),
        .skip = number_in(request, "skip")};
  });
  add("past", records, unchanged, [](const Request& request) -> ClientMessage {
    return PastRequest{time_ago(std::chrono::hours(number_in(request, "hours")))};
  });
  add("usage", records, unchanged, [](const Request& request) -> ClientMessage {
    return request.get_param_value("by") == "time"
               ? UsageRequest{time_ago(24h), Grouping::kTime}
               : UsageRequest{time_ago(7 * 24h), Grouping::kUser};
  });
}

/// The page of release 0.1.0 read these two, and programs may have learnt to.
void add_released_data(httplib::Server& server, const cli::Endpoint& endpoint) {
  using namespace protocol;
  server.Get("/state", [endpoint](const Request& /*request*/, Response& response) {
    const auto ask = [timed = with_deadline(endpoint)](const ClientMessage& message,
                                                       Filter filter) {
      return ask_filtered(timed, message, filter).value_or("null");
    };
    const Duration now = os::wall_time();
    const std::string status = ask(OverviewRequest{.most_queued = 200}, without_paths<Overview>);
    response.set_content(
        formatted(R"({{"now":{},"status":{},"history":{},"by_time":{},"by_user":{}}})", now / 1s,
                  status,
                  ask(HistoryRequest{.since = now - 24h, .limit = 500}, without_paths<History>),
                  ask(UsageRequest{now - 24h, Grouping::kTime}, unchanged),
                  ask(UsageRequest{now - 7 * 24h, Grouping::kUser}, unchanged)),
        "application/json");
  });
  server.Get("/news", [](const Request& /*request*/, Response& response) {
    static std::atomic<int> streams = 0;
    if (++streams > kServerThreads / 2) {
      --streams;
      response.status = 503;
      return;
    }
    const auto send = [pause = 0s](size_t /*offset*/, httplib::DataSink& sink) mutable {
      std::this_thread::sleep_for(std::exchange(pause, 2s));
      constexpr std::string_view kEvent = "data: news\n\n";
      return sink.write(kEvent.data(), kEvent.size());
    };
    response.set_chunked_content_provider("text/event-stream", send,
                                          [](bool /*success*/) { --streams; });
  });
}

}  // namespace

void add_routes(httplib::Server& server, const cli::Endpoint& endpoint) {
  add_page_data(server, endpoint, add_assets(server));
  add_released_data(server, endpoint);
  server.Get("/metrics", [endpoint](const Request& /*request*/, Response& response) {
    const auto overview = cli::ask_daemon<protocol::Overview>(
        with_deadline(endpoint), protocol::OverviewRequest{.most_queued = 200});
    response.set_content(metrics_text(overview), "text/plain; version=0.0.4");
  });
}

}  // namespace gl::web
