// Times the scheduler with 100,000 jobs queued from 100 users. See docs/developers/performance.md.

#include <random>

#include "model.h"
#include "term/output.h"

namespace gl::bench {
namespace {

using namespace std::chrono_literals;

constexpr int kJobs = 100'000;
constexpr int kEvents = 2000;

/// Hardly two alike: any width, size and limit, from four agents of each user.
ModelJob random_job(std::mt19937& random) {
  ModelJob job{.uid = static_cast<UserId>(random() % 100),
               .agent = std::to_string(random() % 4),
               .request = {.count = 1 + static_cast<int>(random() % 8),
                           .memory = (1 + random() % 80'000) * kMiB,
                           .share = random() % 4 == 0},
               .limit = 2h + Duration(random() % 79'200'000),
               .priority = static_cast<int>(random() % 3)};
  job.run = job.limit / 2;
  return job;
}

/// With `stuck`, seven GPUs idle for a wide job that no other is short enough to pass, and each
/// event is a submit. Otherwise each is the end of a job and a submit.
std::string measure(Order order, bool stuck) {
  std::mt19937 random(1);
  Model model(Model::plain_gpus(8), {.order = order});
  if (stuck) {
    model.submit({.uid = 100, .limit = 1h, .run = 1h});
    model.step();
    model.submit({.uid = 101, .request = {.count = 8}, .limit = 1h});
  }
  for (int i = 0; i < kJobs; ++i) model.submit(random_job(random));

  std::vector<double> times;
  size_t started = 0;
  for (int i = 0; i < kEvents; ++i) {
    ModelJob job = random_job(random);
    const auto began = std::chrono::steady_clock::now();
    if (!stuck && i > 0) model.advance(model.next_event());
    model.submit(std::move(job));
    started += model.step().starts.size();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began)
            .count());
  }
  std::sort(times.begin(), times.end());
  return formatted("{:<6}{:<12}{:>9}{:>12.3f}{:>12.3f}\n", name_of(order),
                   stuck ? "stuck" : "moving", started, times[kEvents / 2],
                   times[kEvents * 99 / 100]);
}

}  // namespace
}  // namespace gl::bench

int main() {
  gl::cli::print("order line          started  median, ms  99th, ms\n");
  for (const gl::Order order : {gl::Order::kFifo, gl::Order::kFair}) {
    for (const bool stuck : {true, false}) gl::cli::print(gl::bench::measure(order, stuck));
  }
}
