// gpu-lease top

#include "client/event_feed.h"
#include "client/job_output.h"
#include "os/clock.h"
#include "term/output.h"
#include "top/screen.h"

namespace gl::top {
namespace {

using namespace std::chrono_literals;
using protocol::JobView;

class Top {
 public:
  Top(cli::Endpoint endpoint, cli::EventFeed& feed) : endpoint_(std::move(endpoint)), feed_(feed) {}

  void run() {
    const Screen screen;
    // Events come in bursts, and one look serves for all of a burst.
    bool stale = true;
    for (Duration next_look{}; !quitting_ && ::isatty(STDIN_FILENO) != 0;) {
      // No event tells of what jobs use of the host.
      stale =
          stale || (!scene_.overview.jobs.empty() && os::monotonic_time() >= next_look + 1500ms);
      if (stale && os::monotonic_time() >= next_look) {
        look();
        stale = false;
        next_look = os::monotonic_time() + 200ms;
      }
      if (scene_.log) read_log();
      Screen::draw(scene_);
      stale = !feed_.next(stale ? 200ms : 1s, STDIN_FILENO).empty() || stale;
      while (const auto key = Screen::next_key()) on_key(*key);
    }
  }

 private:
  void look() {
    auto overview = cli::ask_daemon<protocol::Overview>(
        endpoint_, protocol::OverviewRequest{.most_queued = 500});
    scene_.last_error = overview ? "" : "The daemon is away; this is what it last said.";
    if (!overview) return;
    auto& jobs = (scene_.overview = std::move(*overview)).jobs;
    std::stable_partition(jobs.begin(), jobs.end(),
                          [](const JobView& job) { return job.state == JobState::kRunning; });
    if (!scene_.log && job_to_kill_ == 0) move(0);
  }

  void move(ptrdiff_t by) {
    const auto& jobs = scene_.overview.jobs;
    if (jobs.empty()) return (void)(chosen_ = {});
    const auto found = std::find_if(jobs.begin(), jobs.end(),
                                    [this](const JobView& job) { return job.id == chosen_.id; });
    chosen_ = jobs[std::clamp<ptrdiff_t>(found == jobs.end() ? 0 : found - jobs.begin() + by, 0,
                                         std::ssize(jobs) - 1)];
    scene_.selected = chosen_.id;
  }

  void read_log() {
    const auto tail = cli::read_output_tail(
        chosen_, scene_.log_is_errors ? chosen_.stderr_path : chosen_.stdout_path, 32'768);
    scene_.log = tail ? *tail : tail.error().message;
  }

  void on_key(int key) {
    constexpr int kEscape = 27;
    scene_.prompt.clear();
    if (const JobId id = std::exchange(job_to_kill_, 0)) {
      if (key != 'y') return;
      const auto outcome =
          cli::ask_daemon<protocol::Outcomes>(endpoint_, protocol::KillRequest{{id}});
      const auto error = outcome ? outcome->jobs.at(0).error : outcome.error();
      scene_.prompt = error ? error->message : formatted("Job {} is being stopped", id);
      if (!error && !outcome->warnings.empty()) scene_.prompt += "; " + outcome->warnings.front();
    } else if (key == 'q') {
      quitting_ = true;
    } else if (key == kEscape) {
      scene_.log.reset();
      move(0);
    } else if ((key == 'j' || key == 'k') && !scene_.log) {
      move(key == 'j' ? 1 : -1);
    } else if (chosen_.id != 0 && (key == 'l' || key == 'e' || key == '\n')) {
      scene_.log_is_errors = key == 'e';
      scene_.log.emplace();
    } else if (chosen_.id != 0 && key == 'x') {
      if (chosen_.uid == ::geteuid()) job_to_kill_ = chosen_.id;
      scene_.prompt = job_to_kill_ != 0 ? formatted("Kill job {}? y/n", job_to_kill_)
                                        : formatted("Job {} is not yours", chosen_.id);
    }
  }

  cli::Endpoint endpoint_;
  cli::EventFeed& feed_;
  Scene scene_;
  JobView chosen_;
  JobId job_to_kill_ = 0;  ///< Killed if the next key is y.

  bool quitting_ = false;
};

int run(const Strings& arguments) {
  cli::EndpointOptions options;
  const cli::Syntax syntax{
      .command = "top",
      .synopsis = "[OPTIONS]",
      .about =
          "Watch the GPUs and the queue. The arrows choose a job, l and e show its output and "
          "errors,\nx kills it if it is yours, and q quits.",
      .examples = "top",
      .options = options.after({})};
  if (const auto status = cli::parse_arguments(syntax, arguments)) return *status;
  if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0)
    return cli::report(
        {Code::kUsage, "top needs a terminal; use 'gpu-lease status' or 'gpu-lease events'"});
  const auto endpoint = cli::find_endpoint(options);
  if (!endpoint) return cli::report(endpoint.error());
  cli::EventFeed feed(*endpoint);
  if (const auto opened = feed.open(); !opened) return cli::report(opened.error());
  Top(*endpoint, feed).run();
  return 0;
}

}  // namespace
}  // namespace gl::top

int main(int argc, char** argv) { return gl::top::run(gl::Strings(argv + 1, argv + argc)); }
