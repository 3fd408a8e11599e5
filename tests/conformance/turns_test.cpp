// How the fused engine hands members to threads, on a clock that counts steps.
#include "lib/engine/cpu/fused/turns.hpp"

#include "tests/support/catch.hpp"

namespace manyfit::cpu {
namespace {

struct Played {
  int64_t time = 0;  ///< until the last thread is done
  int64_t steps = 0;
  int turns = 0;
};

Played play(size_t members, size_t threads, int64_t steps, int64_t cheap_steps) {
  struct Thread {
    int64_t free_at = 0;
    std::optional<Turns::Turn> turn{};
  };
  std::vector<Segment> segments;
  segments.reserve(members);
  for (size_t slot = 0; slot < members; ++slot) segments.push_back({slot, steps});
  Turns turns(segments, threads, cheap_steps);
  Played played;
  for (std::vector<Thread> busy(threads); !busy.empty();) {
    const auto first = std::ranges::min_element(busy, {}, &Thread::free_at);
    played.time = first->free_at;
    first->turn = turns.next(first->turn);
    if (!first->turn) {
      busy.erase(first);
      continue;
    }
    first->free_at += first->turn->steps;
    played.steps += first->turn->steps;
    ++played.turns;
  }
  return played;
}

TEST_CASE("threads finish together, also in segments that are too short for cheap turns") {
  struct Case {
    int members, threads;
  };
  for (const Case own : {Case{3, 2}, {5, 2}, {4, 3}, {5, 4}}) {
    for (const int64_t steps : {144, 240, 700, 10'000}) {
      CAPTURE(own.members, own.threads, steps);
      const Played played = play(own.members, own.threads, steps, 256);
      CHECK(played.steps == own.members * steps);
      CHECK(played.time * own.threads <= played.steps * 11 / 10);
    }
  }
}

TEST_CASE("a member is not moved where that gains nothing") {
  CHECK(play(4, 2, 240, 256).turns == 4);
  CHECK(play(3, 2, 16, 256).turns == 3);
  CHECK(play(3, 1, 10'000, 256).turns == 3);
}

}  // namespace
}  // namespace manyfit::cpu
