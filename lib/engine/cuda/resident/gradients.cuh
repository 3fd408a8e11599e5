// From a chunk's deltas to the gradient of all weights and biases, and on to their update.
#pragma once

#include "lib/engine/cuda/resident/passes.cuh"

namespace manyfit::cuda::resident {

/// A batch's gradient is one running sum over its rows, so where its chunks end does not change a bit.
struct GradientFlow {
  bool resumes;                 ///< whether to start from the stored gradient
  const Update<float>* update;  ///< applied as each tile leaves the registers; if null, the gradient is stored
};

/// Updates a lane's weights in two neighbouring rows. The moments may be as far away as the L2 cache, so all
/// loads start before the first is needed.
template <int kAtoms>
__device__ __forceinline__ void update_two_rows(Trainable trainable, const Update<float>& update, int index, int stride,
                                                const Pair (&upper)[kAtoms], const Pair (&lower)[kAtoms]) {
  Parameters<2> parameters[2][kAtoms];
#pragma unroll
  for (int j = 0; j < kAtoms; ++j) {
    parameters[0][j] = Parameters<2>::read(trainable, index + j * kAtomColumns);
    parameters[1][j] = Parameters<2>::read(trainable, index + stride + j * kAtomColumns);
  }
#pragma unroll
  for (int j = 0; j < kAtoms; ++j) {
    parameters[0][j].step(update, upper[j]);
    parameters[1][j].step(update, lower[j]);
    parameters[0][j].write(trainable, index + j * kAtomColumns);
    parameters[1][j].write(trainable, index + stride + j * kAtomColumns);
  }
}

template <class Math, int kAtoms>
__device__ __forceinline__ void weight_gradient(const Resident& self, const PlacedLayer& placed, Sums<kAtoms> sums,
                                                int rows, GradientFlow flow) {
  const Region weights = placed.weights;
  const int units = placed.layer.outputs;  // the padded vector may lack a tile's rows past these
  const auto index_of = [&](int unit, int input) { return weights.offset + unit * weights.stride + input; };

  if (flow.resumes) {
    sums.for_each([&](Pair& sum, int unit, int input) {
      if (unit < units) sum = load<2>(self.gradient() + index_of(unit, input));
    });
  }
  Math::multiply(sums, ColumnsOf{self.at(placed.deltas), placed.deltas.stride},
                 ColumnsOf{self.at(placed.inputs), placed.inputs.stride}, round_up(rows, kAtomDepth));
  if (flow.update == nullptr) {
    sums.for_each([&](Pair sum, int unit, int input) {
      if (unit < units) store(self.gradient() + index_of(unit, input), sum);
    });
    return;
  }

  const Update<float> update = *flow.update;
#pragma unroll
  for (int i = 0; i < 2 * kAtoms; i += 2) {
    if (sums.row_of(i) >= units) break;
    update_two_rows(self.trainable(), update, index_of(sums.row_of(i), sums.column), weights.stride, sums.pairs[i],
                    sums.pairs[i + 1]);
  }
}

__device__ __forceinline__ void bias_gradient(const Resident& self, const PlacedLayer& placed, int unit, int rows,
                                              GradientFlow flow) {
  if (unit >= placed.layer.outputs) return;
  const int index = placed.bias + unit;
  const Region deltas = placed.deltas;
  float sum = flow.resumes ? self.gradient()[index] : 0;
  for (int start = 0; start < rows; start += kAtomDepth) {
#pragma unroll
    for (int i = 0; i < kAtomDepth; ++i) sum += *self.at(deltas, start + i, unit);
  }
  if (flow.update == nullptr) {
    self.gradient()[index] = sum;
    return;
  }
  auto parameter = Parameters<1>::read(self.trainable(), index);
  parameter.step(*flow.update, {{sum}});
  parameter.write(self.trainable(), index);
}

/// All layers are one phase: nothing reads a weight here but the lane that updates it.
template <class Math>
__device__ __forceinline__ void gradients(const Resident& self, int rows, GradientFlow flow) {
  run_phase(self, self.layout().gradients, [&](Tile tile) {
    const PlacedLayer placed = self.layout().layers[tile.layer];
    if (tile.kind == Tile::Kind::bias) {
      bias_gradient(self, placed, tile.row + self.team().lane(), rows, flow);
    } else {
      with_sums<Math>(self, tile, [&](auto sums) { weight_gradient<Math>(self, placed, sums, rows, flow); });
    }
  });
}

/// The update from the stored gradient, for a member that clips. The norm is summed as if by the largest team, so that
/// it is the same in any.
__device__ __forceinline__ void clip_and_update(const Resident& self, Update<float> update) {
  const Team team = self.team();
  const int floats = self.layout().vector_floats;
  const float* gradient = self.gradient();
  double* sums = self.desk().sums;
  for (int part = team.warp(); part < Desk::kSums; part += team.warps()) {
    double sum = 0;
    for (int i = 4 * (part * kWarp + team.lane()); i < floats; i += 4 * kMaxThreads) {
      sum += squared_norm(load<4>(gradient + i));
    }
    if (4 * part * kWarp < floats) sum = warp_sum(sum);
    if (team.lane() == 0) sums[part] = sum;
  }
  team.sync();
  const double norm = warp_sum(team.lane() < Desk::kSums ? sums[team.lane()] : 0);
  update.gradient_scale = static_cast<float>(clipping_scale(self.desk().member.optimizer, norm));

  const Trainable trainable = self.trainable();
  for (int i = 4 * team.rank; i < floats; i += 4 * team.size) {
    auto parameters = Parameters<4>::read(trainable, i);
    parameters.step(update, load<4>(gradient + i));
    parameters.write(trainable, i);
  }
  team.sync();
}

}  // namespace manyfit::cuda::resident
