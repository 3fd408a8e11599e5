#include "ensemble/training/idle_settings.hpp"

#include <algorithm>

namespace manyfit {

std::vector<IdleSetting> idle_settings(const Model& model) {
  const auto count = [&](const char* name, const char* value) {
    return std::ranges::count_if(model.settings, [&](const Settings& own) { return own.at(name) == Setting(value); });
  };
  std::vector<IdleSetting> idle;
  if (count("optimizer", "sgd") == 0) idle.push_back({"momentum", "--optimizer sgd"});
  if (count("optimizer", "sgd") == std::ssize(model.settings)) {
    for (const char* name : {"beta1", "beta2", "epsilon"}) idle.push_back({name, "adam or adamw"});
  }
  if (count("schedule", "step") == 0) {
    for (const char* name : {"decay_every", "decay_factor"}) idle.push_back({name, "--schedule step"});
  }
  return idle;
}

}  // namespace manyfit
