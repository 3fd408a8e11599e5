// Jobs that `auto` gives to a GPU, and that the emulator can still get through.
#pragma once

#include <cmath>
#include <vector>

#include <manyfit/manyfit.hpp>

#include "lib/engine/backend.hpp"
#include "lib/engine/device_costs.hpp"
#include "tests/cuda/emulator/machine.hpp"
#include "tests/cuda/launch_hook.hpp"

namespace manyfit::test {

inline Table wave_table(size_t rows) {
  std::vector<double> x(rows);
  std::vector<double> y(rows);
  for (size_t row = 0; row < rows; ++row) y[row] = std::sin(3 * (x[row] = std::cos(static_cast<double>(row))));
  return Table().add_column("x", x).add_column("y", y);
}

/// It is planned for hours on one thread, and stops after two epochs, having learned nothing.
inline Options long_plan() {
  return {.target = {"y"},
          .members = 4,
          .recipe = "plain",
          .hidden = Widths{96, 96},
          .lr = 1e-30,
          .epochs = 1'000'000,
          .valid = 0.2,
          .patience = 1,
          .threads = 1};
}

/// So many rows take one thread three times as long as CUDA takes to start.
inline size_t rows_worth_a_gpu(size_t parameters_of_all_members) {
  const double flops = 3 * device_costs::kCudaStartSeconds * device_costs::kCpuFlops;
  return static_cast<size_t>(flops / 2 / static_cast<double>(parameters_of_all_members));
}

/// Counts the kernels that `work` launches, and runs none. The trial of ReLU networks is made beforehand.
template <class Work>
size_t skipped_launches(Work work) {
  choose_backend({}, {Network::perceptron(1, std::vector{4}, 1, Activation::relu)});
  size_t count = 0;
  const emulator::ScopedHook skip([&](auto&&... /*launch*/) { return ++count == 0; });
  work();
  return count;
}

}  // namespace manyfit::test
