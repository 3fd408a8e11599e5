#include "lib/engine/cuda/sliced/plan.hpp"

#include <algorithm>
#include <array>

#include "lib/math/dropout.hpp"

namespace manyfit::cuda::sliced {
namespace {

constexpr int kLeastStageDepth = 32;

void cut_pieces(const TapedLayer& taped, std::vector<Piece>& all) {
  const LayerKernel& layer = taped.layer;
  if (layer.kind == LayerKind::dense) {
    for (int unit = 0; unit < layer.outputs; unit += kTileSize) {
      for (int input = 0; input < layer.inputs; input += kTileSize) {
        all.push_back({.kind = Piece::Kind::tile, .first = unit, .column = input, .taped = taped});
      }
    }
    return;
  }
  const bool looks_up = layer.kind == LayerKind::lookup;
  const int most = looks_up ? std::min(kPieceFloats / lookup_teams(layer), 8 * kThreads) : kThreads;
  const auto parameters = static_cast<int>(layer.end - layer.weight);
  for (int first = 0; first < parameters; first += most) {
    all.push_back({.kind = looks_up ? Piece::Kind::entries : Piece::Kind::sums,
                   .first = first,
                   .count = std::min(most, parameters - first),
                   .taped = taped});
  }
}

/// Fills in the offsets of `slicing`, and returns the bytes that it takes.
size_t place(const Network& network, Slicing& slicing) {
  std::array<int, 2> widest{network.inputs(), 0};
  int shortcut = 0;
  for (size_t l = 0; const LayerKernel& layer : network.chain()->layers) {
    int& width = widest[++l % 2];
    width = std::max(width, layer.outputs);
  }
  for (const auto [first, last] : network.chain()->shortcuts)
    shortcut = std::max(shortcut, network.chain()->layers[first].inputs);

  Allotment shared;
  const auto matrix = [&](int width) { return shared.take(slicing.rows, round_up(width, kStrip)); };
  shared.take(network.chain()->layers.size() * sizeof(TapedLayer) / sizeof(float));
  slicing.masks = shared.take(network.chain()->layers.size() * sizeof(DropoutMask) / sizeof(float));
  slicing.targets = matrix(2 * network.outputs() + 1);  // with weights and an offset
  std::ranges::transform(widest, slicing.values, matrix);
  slicing.shortcut = matrix(shortcut);
  slicing.stages = shared.take(size_t{2} * kWarps * slicing.stage_floats());
  slicing.shared_floats = static_cast<int>(shared.used());
  return shared.used() * sizeof(float);
}

}  // namespace

Plan make_plan(const Network& network) {
  Plan plan{.layers = {}, .pieces = {{Piece::Kind::loss}}};
  Allotment tape;
  const auto take_units = [&](size_t units) { return tape.take(units * kGroupRows); };
  int inputs = take_units(network.inputs());
  for (const LayerKernel& layer : network.chain()->layers) {
    const bool is_summed = layer.kind != LayerKind::dense && layer.kind != LayerKind::lookup;
    plan.layers.push_back({layer, inputs, take_units(layer.outputs), take_units(layer.outputs),
                           tape.take(is_summed ? round_up<size_t>(layer.end - layer.weight, kWarp) : 0)});
    inputs = plan.layers.back().values;
    cut_pieces(plan.layers.back(), plan.pieces);
  }
  for (const auto [first, last] : network.chain()->shortcuts)
    plan.layers[first].begins_shortcut = plan.layers[last].ends_shortcut = true;
  plan.group_floats = round_up<size_t>(tape.used(), kWarp);
  std::ranges::stable_sort(plan.pieces, {}, &Piece::kind);  // the slowest start first
  return plan;
}

size_t least_shared_bytes(const Network& network) {
  Slicing slicing{.stage_depth = kLeastStageDepth};
  return place(network, slicing);
}

Slicing choose_slicing(const Network& network, size_t members, size_t rows, const Device& device) {
  Slicing chosen{.stage_depth = kLeastStageDepth};
  // Two blocks on a multiprocessor fill each other's waits.
  const size_t together = std::min<size_t>(2, device.blocks_that_fit(place(network, chosen)));
  const auto adopt = [&](Slicing slicing) {
    const size_t bytes = place(network, slicing);
    if (bytes <= device.shared_per_block && device.blocks_that_fit(bytes) >= together) chosen = slicing;
  };
  // A higher slice reads each weight for more rows, but the slices must be enough for most multiprocessors.
  for (int height = 2 * kGroupRows; height <= kMostSliceRows && size_t(height / 2) < rows; height *= 2) {
    if (4 * members * ceil_div<size_t>(rows, height) < size_t{3} * device.multiprocessors) break;
    adopt({.rows = height, .stage_depth = kLeastStageDepth});
  }
  adopt({.rows = chosen.rows, .stage_depth = 2 * kLeastStageDepth});
  return chosen;
}

}  // namespace manyfit::cuda::sliced
