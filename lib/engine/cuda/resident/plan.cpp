#include "lib/engine/cuda/resident/plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace manyfit::cuda::resident {
namespace {

constexpr size_t kMaxChunkRows = 128;  ///< more would save few barriers, and crowd other members off the chip
constexpr int kLargeRows = 2 * kAtomRows;
constexpr int kLargeColumns = 2 * kAtomColumns;
constexpr int kMaxTeamsPerBlock = 4;

int padded(int width) { return round_up(width, kAtomColumns); }

/// Places the desk, the weights and the activations of `rows` rows.
Allotment place(const Network& network, size_t rows, Plan& plan) {
  plan.layers.clear();
  Allotment vector;
  for (const LayerKernel& layer : network.chain()->layers) {
    const Region weights = vector.take(padded(layer.outputs), padded(layer.inputs));
    plan.layers.push_back({layer, weights, vector.take(padded(layer.outputs))});
  }

  Allotment shared;
  shared.take(kDeskFloats + vector.used());
  Region inputs = shared.take(rows, padded(network.inputs()));
  for (PlacedLayer& placed : plan.layers) {
    placed.inputs = inputs;
    placed.values = inputs = shared.take(rows, padded(placed.layer.outputs));
    placed.deltas = shared.take(rows, round_up(placed.layer.outputs, kAtomRows));  // transposed for the gradient
  }
  Layout& layout = plan.layout;
  layout.targets = shared.take(rows, round_up(network.outputs(), 4));
  layout.row_numbers = shared.take(rows);
  layout.depth = static_cast<int>(plan.layers.size());
  layout.rows = static_cast<int>(rows);
  layout.vector_floats = static_cast<int>(vector.used());
  return shared;
}

/// Enough warps to fill a multiprocessor with the members that it will hold, but no more than a phase can keep busy.
void form_teams(Plan& plan, size_t members, const Device& device) {
  Layout& layout = plan.layout;
  const size_t bytes = layout.shared_floats * sizeof(float);
  const size_t resident =
      std::clamp<size_t>(device.blocks_that_fit(bytes), 1, ceil_div<size_t>(members, device.multiprocessors));
  int largest_phase = 0;
  int gradients = 0;
  for (const PlacedLayer& placed : plan.layers) {
    largest_phase = std::max(largest_phase, layout.rows * padded(placed.layer.outputs));
    gradients += round_up(placed.layer.outputs, kAtomRows) * padded(placed.layer.inputs);
  }
  const size_t useful = ceil_div(std::max(largest_phase, gradients), kLargeRows * kLargeColumns);
  const size_t warps = std::bit_ceil(std::min(useful, ceil_div<size_t>(kMaxThreads / kWarp, resident)));
  layout.team_size = static_cast<int>(warps) * kWarp;
  if (warps == 1) {
    layout.teams_per_block = static_cast<int>(std::min<size_t>(kMaxTeamsPerBlock, device.shared_per_block / bytes));
  }
}

/// Covers `rows` x `columns` results. A large tile reads half as much for each result as a small one, so they are used
/// wherever they fit, unless they are so few that most warps would stand idle.
void cover(int rows, int columns, size_t layer, Plan& plan) {
  const int large_tiles = (rows / kLargeRows) * (columns / kLargeColumns);
  const bool use_large = 2 * large_tiles >= std::min(plan.layout.team_size / kWarp, 8);
  for (int row = 0; row < rows; row += kAtomRows) {
    for (int column = 0; column < columns; column += kAtomColumns) {
      const bool large = use_large && row < rows - rows % kLargeRows && column < columns - columns % kLargeColumns;
      if (large && (row % kLargeRows != 0 || column % kLargeColumns != 0)) continue;
      plan.tiles.push_back({large ? Tile::Kind::large : Tile::Kind::small, static_cast<uint16_t>(layer),
                            static_cast<uint16_t>(row), static_cast<uint16_t>(column)});
    }
  }
}

void cut_tiles(Plan& plan) {
  int first = 0;
  // Warps take a phase's tiles in turn, which is fair if the slowest come first.
  const auto end_phase = [&] {
    std::ranges::stable_sort(plan.tiles.begin() + first, plan.tiles.end(), {}, &Tile::kind);
    const auto last = static_cast<int>(plan.tiles.size());
    return Phase{std::exchange(first, last), last};
  };
  for (size_t l = 0; PlacedLayer & placed : plan.layers) {
    cover(plan.layout.rows, padded(placed.layer.outputs), l, plan);
    placed.forward = end_phase();
    cover(plan.layout.rows, padded(placed.layer.inputs), l++, plan);
    placed.backward = end_phase();
  }
  for (uint16_t l = 0; const PlacedLayer& placed : plan.layers) {
    cover(round_up(placed.layer.outputs, kAtomRows), padded(placed.layer.inputs), l, plan);
    for (int unit = 0; unit < placed.layer.outputs; unit += kWarp) {
      plan.tiles.push_back({Tile::Kind::bias, l, static_cast<uint16_t>(unit), 0});
    }
    ++l;
  }
  plan.layout.gradients = end_phase();
}

}  // namespace

size_t least_shared_bytes(const Network& network) {
  Plan plan;
  return place(network, kAtomRows, plan).used() * sizeof(float);
}

Plan make_plan(const Network& network, Demand demand, const Device& device) {
  const size_t capacity = device.shared_per_block / sizeof(float);
  Plan plan;
  size_t most_rows = kMaxChunkRows;
  while (place(network, most_rows, plan).used() > capacity) most_rows -= kAtomRows;
  const size_t batch_size = std::max<size_t>(demand.batch_size, 1);
  const size_t chunks = ceil_div(batch_size, most_rows);
  Allotment shared = place(network, round_up(ceil_div(batch_size, chunks), kAtomRows), plan);

  Layout& layout = plan.layout;
  Allotment scratch;
  const auto house = [&](size_t floats, bool used) {
    const bool on_chip = used && shared.used() + floats <= capacity;
    return Layout::Home{on_chip, (on_chip ? shared : scratch).take(floats)};
  };
  // A gradient is kept only between chunks or for clipping. Otherwise it goes from registers into the update.
  layout.gradient = house(layout.vector_floats, chunks > 1 || demand.clips);
  layout.moments = house(size_t{2} * layout.vector_floats, true);
  layout.shared_floats = static_cast<int>(shared.used());
  layout.scratch_floats = static_cast<int>(scratch.used());

  form_teams(plan, std::max<size_t>(demand.members, 1), device);
  cut_tiles(plan);
  return plan;
}

}  // namespace manyfit::cuda::resident
