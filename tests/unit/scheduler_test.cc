#include "core/scheduler.h"

#include <rapidcheck.h>

#include <set>

#include "support.h"

namespace gl {
namespace {

/// A machine with one card for each letter: free, leased, outside or unknown.
struct Scene {
  explicit Scene(std::string_view states) {
    gpus.reserve(states.size());
    for (const char state : states) {
      gpus.push_back(make_gpu(static_cast<int>(gpus.size())));
      cards.push_back({&gpus.back(), static_cast<GpuState>(std::string_view("FLO-U").find(state))});
    }
  }

  [[nodiscard]] std::vector<Decision> decide(const std::vector<Request>& requests,
                                             JobId suspended = 0) const {
    SchedulingPass pass(cards);
    std::vector<Decision> decisions;
    for (const Request& request : requests) {
      const JobId id = std::ssize(decisions) + 1;
      decisions.push_back(pass.decide({id, &request, id == suspended}));
    }
    return decisions;
  }

  std::vector<Gpu> gpus;
  std::vector<Card> cards;
};

using Cards = std::vector<size_t>;

TEST(Scheduler, AWideWaiterKeepsTheFreeCards) {
  const auto decisions = Scene("FFL").decide({{.count = 3}, {.count = 1}});
  EXPECT_EQ(decisions[0].verdict, Verdict::kCardsHeld);
  EXPECT_EQ(decisions[1].verdict, Verdict::kBehind);
  EXPECT_EQ(decisions[1].behind, 1);
}

TEST(Scheduler, NoCardIdlesForASuspendedOrHopelessWaiter) {
  EXPECT_EQ(Scene("FL").decide({{.count = 2}, {.count = 1}}, 1)[1].cards, Cards{0});
  const auto decisions = Scene("OUF").decide({{.count = 2}, {.count = 1}});
  EXPECT_EQ(decisions[0].verdict, Verdict::kCardsUnavailable);
  EXPECT_EQ(decisions[1].cards, Cards{2});
}

TEST(Scheduler, NamedCardsComeInTheOrderAsked) {
  const Scene scene("FFF");
  const Request request{.count = 2, .ids = {scene.gpus[2].names.uuid, scene.gpus[0].names.uuid}};
  EXPECT_EQ(scene.decide({request})[0].cards, (Cards{2, 0}));
}

std::vector<Request> random_requests(const Scene& scene) {
  std::vector<Request> requests(*rc::gen::inRange(1, 12));
  for (Request& request : requests) {
    request.count = *rc::gen::inRange(1, 5);
    if (*rc::gen::inRange(0, 3) == 0)
      request = {.ids = {(*rc::gen::elementOf(scene.gpus)).names.uuid}};
  }
  return requests;
}

Scene random_scene() {
  return Scene(*rc::gen::container<std::string>(8, rc::gen::elementOf(std::string("FFFLLOU"))));
}

TEST(Scheduler, GivesOnlyFreeCardsThatFitAndEachOnce) {
  EXPECT_TRUE(rc::check([] {
    const Scene scene = random_scene();
    const auto requests = random_requests(scene);
    std::set<size_t> given;
    for (const Decision& decision : scene.decide(requests)) {
      const Request& request = requests[decision.id - 1];
      RC_ASSERT(std::ssize(decision.cards) ==
                (decision.verdict == Verdict::kStart ? request.count : 0));
      for (const size_t card : decision.cards) {
        RC_ASSERT(scene.cards[card].state == GpuState::kFree && request.accepts(scene.gpus[card]));
        RC_ASSERT(given.insert(card).second);
      }
    }
  }));
}

TEST(Scheduler, NobodyTakesACardThatAnEarlierWaiterIsWaitingFor) {
  EXPECT_TRUE(rc::check([] {
    const Scene scene = random_scene();
    const auto requests = random_requests(scene);
    std::vector<const Request*> waiting;
    for (const Decision& decision : scene.decide(requests)) {
      for (const size_t card : decision.cards) {
        for (const Request* earlier : waiting) RC_ASSERT(!earlier->accepts(scene.gpus[card]));
      }
      if (decision.verdict == Verdict::kCardsHeld || decision.verdict == Verdict::kBehind) {
        waiting.push_back(&requests[decision.id - 1]);
      }
    }
  }));
}

}  // namespace
}  // namespace gl
