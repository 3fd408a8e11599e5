#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "ensemble/model/model.hpp"
#include "ensemble/training/job.hpp"
#include "ensemble/training/monitor.hpp"
#include "lib/engine/backend.hpp"

namespace manyfit {

/// The members of one job, trained or not, and the model that they are becoming. A member is known everywhere in
/// training by its position here.
class Roster {
 public:
  Roster(const Job& job, Monitor& monitor);

  /// Adds `count` members with the next ids, and returns their positions.
  std::vector<size_t> enrol(const std::shared_ptr<const Options>& options, size_t count);

  const Job& job() const { return job_; }
  Monitor& monitor() const { return monitor_; }
  Model& model() { return model_; }
  const Options& options(size_t member) const { return *options_[member]; }
  /// The work of one step, roughly in multiply-adds of the forward pass.
  double step_cost(size_t member) const;

  /// Where the members of one network run, and how many of them fit there at once.
  struct Placement {
    Backend backend;
    size_t wave_size;
  };
  /// Decided when first asked for, from the members enrolled by then.
  const Placement& placement(uint32_t network);

 private:
  uint32_t position_of(Network network);
  uint32_t position_of(Settings settings);
  size_t batch_size(size_t member) const;

  const Job& job_;
  Monitor& monitor_;
  Model model_;
  std::vector<std::shared_ptr<const Options>> options_;
  std::map<Settings, uint32_t> settings_positions_;
  std::map<uint32_t, Placement> placements_;
};

}  // namespace manyfit
