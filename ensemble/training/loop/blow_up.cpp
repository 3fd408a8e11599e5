#include "ensemble/training/loop/blow_up.hpp"

#include <algorithm>
#include <map>

#include "lib/core/vectors.hpp"

namespace manyfit {

std::vector<bool> have_blown_up(const TrainingData& data, const Network& network, const Backend& backend,
                                std::span<const Suspect> suspects) {
  if (suspects.empty()) return {};
  StackSpec spec{network, data.arrays};
  std::map<const Split*, RowList> samples;
  for (const Suspect& suspect : suspects) {
    RowList& sample = samples[suspect.rows];
    if (sample.empty()) sample = some_training_rows(*suspect.rows);
    spec.members.emplace_back(suspect.member).valid = view_of(sample);
  }

  std::unique_ptr<Engine> engine;
  try {
    engine = backend.make(spec);
  } catch (const std::bad_alloc&) {
    // The wave that the suspects are of may fill a GPU. So rough a verdict is the same on the CPU.
    if (!backend.is_gpu() || data.divides_rows()) throw;
    engine = choose_backend({"cpu"}, {network}).make(std::move(spec));
  }
  engine->initialize();
  const std::vector<LossSum> before = engine->validate(engine->all_slots());
  for (size_t i = 0; i < suspects.size(); ++i) engine->start_from(i, suspects[i].weights);
  const std::vector<LossSum> after = engine->validate(engine->all_slots());

  return collect<bool>(indices(suspects.size()), [&](size_t i) {
    return !(after[i].mean() <= kBlowUp * std::max(before[i].mean(), suspects[i].trivial_loss));
  });
}

}  // namespace manyfit
