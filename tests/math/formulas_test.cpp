#include <cmath>

#include "lib/math/dropout.hpp"
#include "lib/math/layers.hpp"
#include "lib/math/schedule.hpp"
#include "tests/support/catch.hpp"

namespace manyfit {

TEST_CASE("a warm-up rises in equal steps, and the schedule goes on from its top") {
  const Schedule cosine{.kind = ScheduleKind::cosine, .total_steps = 14, .warmup_steps = 4};
  CHECK(cosine.factor(0) == 0.25);
  CHECK(cosine.factor(3) == 1);
  CHECK(cosine.factor(4) == 1);
  CHECK(cosine.factor(9) == Approx(0.5));
  CHECK(cosine.factor(14) == 0);

  const Schedule step{.kind = ScheduleKind::step, .warmup_steps = 2, .decay_steps = 5, .decay_factor = 0.5};
  CHECK(step.factor(4) == 1);
  CHECK(step.factor(10) == 0.25);
}

TEST_CASE("every schedule stays from 0 to 1, however short the run") {
  for (const ScheduleKind kind :
       {ScheduleKind::cosine, ScheduleKind::one_cycle, ScheduleKind::step, ScheduleKind::cyclic}) {
    for (const int64_t total : {1, 2, 3, 4, 10}) {
      for (const int64_t warmup : {0, 1, 3, 20}) {
        for (int64_t step = 0; step < total; ++step) {
          const double factor = Schedule{kind, total, warmup}.factor(step);
          CHECK((factor >= 0 && factor <= 1));
        }
      }
    }
  }
}

TEST_CASE("the cyclic schedule rests four times, each cycle twice as long as the last") {
  const Schedule cyclic{.kind = ScheduleKind::cyclic, .total_steps = 15000};
  for (const int64_t rest : {1000, 3000, 7000, 14999}) CHECK(cyclic.factor(rest) < 1e-5);
  CHECK(cyclic.factor(10314) == Approx(1).margin(1e-5));
}

TEST_CASE("an angle in turns has the library's sine and cosine") {
  for (int step = -3000; step <= 3000; step += 7) {
    const double turns = step / 1000.0;
    CHECK(layers::Angle(turns).sine() == Approx(std::sin(2 * kPi * turns)).margin(2e-7));
    CHECK(layers::Angle(turns).cosine() == Approx(std::cos(2 * kPi * turns)).margin(2e-7));
  }
}

TEST_CASE("dropout keeps the mean, and neighbours are dropped independently") {
  const double rate = GENERATE(0.1, 0.5);
  const DropoutMask mask(rate, {1, 2}, 3, 0, 256);
  const DropoutMask next_step(rate, {1, 2}, 4, 0, 256);
  constexpr double kShare = 1.0 / (256 * 256);
  double mean = 0;
  double beside = 0;
  double below = 0;
  double after = 0;
  for (uint32_t row = 0; row < 256; ++row) {
    for (uint32_t unit = 0; unit < 256; ++unit) {
      const double factor = mask(row, unit) * kShare;
      mean += factor;
      beside += factor * mask(row, unit ^ 1);
      below += factor * mask(row + 1, unit);
      after += factor * next_step(row, unit);
    }
  }
  for (const double expected_one : {mean, beside, below, after}) CHECK(expected_one == Approx(1).margin(0.03));
}

}  // namespace manyfit
