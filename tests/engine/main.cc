// Drives the job engine on fakes through random events, and checks its promises after each.
// Usage: engine-test [EVENTS [FIRST_SEED]]

#include <cstdio>
#include <deque>

#include "daemon/runtime/log.h"
#include "simulation.h"

namespace {

std::deque<std::string> recent_log;

}  // namespace

// The linker takes this in place of the daemon's own.
void gl::daemon::log_line(std::string_view message) {
  constexpr size_t kMostLines = 400;
  if (recent_log.size() == kMostLines) recent_log.pop_front();
  recent_log.emplace_back(message);
}

int main(int argc, char** argv) {
  using namespace gl;
  constexpr int64_t kEventsPerSeed = 10'000;
  const auto events = argc > 1 ? to_integer<int64_t>(argv[1]) : 1'000'000;
  const auto first_seed = argc > 2 ? to_integer<int64_t>(argv[2]) : 1;
  if (!events || !first_seed) {
    std::puts("usage: engine-test [EVENTS [FIRST_SEED]]");
    return 2;
  }
  simulation::Counts counts;
  int64_t seed = *first_seed;
  try {
    for (; counts.events < *events; ++seed)
      simulation::Simulation(seed).run(kEventsPerSeed, counts);
  } catch (const simulation::BrokenPromise& broken) {
    std::puts(formatted("{}\nA promise is broken: {}.\n'{} 1 {}' repeats this.",
                        join(Strings(recent_log.begin(), recent_log.end()), "\n"), broken.what(),
                        argv[0], seed)
                  .c_str());
    return 1;
  }
  std::puts(
      formatted("The promises held through {} events of {} seeds, with {} commands, {} crashes "
                "and {} power cuts.",
                counts.events, seed - *first_seed, counts.commands, counts.crashes,
                counts.power_cuts)
          .c_str());
}
