#include "ensemble/search/portfolio/portfolio.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace manyfit {
namespace {

Vary epochs_between(double least, double most, int usual) {
  const auto shortest = std::max(1L, std::lround(least * usual));
  return {"epochs", fmt::format("log:{}:{}", shortest, std::max(shortest + 1, std::lround(most * usual)))};
}

std::vector<Vary> space_around_quick(int epochs) {
  return {epochs_between(0.04, 0.4, epochs), {"hidden", "32,32/64,64/128/256/64,64,64"},
          {"lr", "log:0.003:0.012"},         {"frequency", "log:0.5:16"},
          {"learned_scale", "log:5:150"},    {"dropout", "0:0.35"},
          {"activation", "mish/silu/selu"}};
}

std::vector<Vary> space_around_thorough(int epochs) {
  return {epochs_between(0.75, 3, epochs),
          {"hidden", "48,48/64,64/64,64,64/96,96/128,128"},
          {"patience", fmt::format("0/{}", 3 * epochs)},
          {"activation", "mish/silu/relu"},
          {"weight_decay", "log:0.03:0.2"},
          {"lr", "log:0.004:0.01"},
          {"frequency", "log:8:96"},
          {"dropout", "0/0.05/0.15"},
          {"block", "residual"}};
}

}  // namespace

int Portfolio::epochs(double fraction) const { return std::max(1, static_cast<int>(std::lround(fraction * epochs_))); }

std::vector<Settings> Portfolio::quick() const {
  const auto trial = [&](Widths hidden, double length, double lr, double frequency, double learned_scale) {
    return Settings{{"hidden", std::move(hidden)}, {"epochs", epochs(length)},       {"lr", lr},
                    {"frequency", frequency},      {"learned_scale", learned_scale}, {"dropout", 0.1}};
  };
  const Settings without_waves{{"hidden", Widths{64, 64}}, {"epochs", epochs(0.1)}, {"periodic", 0},
                               {"learned_scale", 10.0},    {"dropout", 0.3},        {"activation", "selu"}};
  return {trial({64, 64}, 0.05, 0.008, 1, 100),  //
          trial({64, 64}, 0.1, 0.004, 4, 100),  trial({128}, 0.1, 0.004, 2, 5),
          trial({}, 0.2, 0.005, 1, 0),          without_waves,
          trial({64, 64}, 0.25, 0.008, 8, 100)};
}

Settings Portfolio::probe() const {
  return {{"hidden", Widths{48, 48}}, {"block", "residual"}, {"epochs", epochs_}, {"patience", 0},
          {"dropout", 0.05},          {"weight_decay", 0.1}, {"lr", 0.01},        {"activation", "silu"}};
}

std::vector<Settings> Portfolio::thorough() const {
  return {{{"hidden", Widths{64, 64, 64}}, {"epochs", epochs_}, {"patience", 0}},
          {{"hidden", Widths{64, 64}}, {"block", "residual"}, {"epochs", epochs_}, {"weight_decay", 0.15}}};
}

Settings Portfolio::allowance() const { return {{"hidden", Widths{128, 128, 128}}, {"epochs", epochs(1.35)}}; }

std::vector<std::vector<Vary>> Portfolio::spaces() const {
  return {space_around_thorough(epochs_), space_around_quick(epochs_)};
}

}  // namespace manyfit
