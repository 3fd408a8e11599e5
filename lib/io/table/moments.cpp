#include "lib/io/table/moments.hpp"

#include <algorithm>
#include <array>

#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// Separate running sums, so that one addition need not wait for the last.
constexpr size_t kLanes = 4;
using Two [[gnu::vector_size(16)]] = double;
using Lanes = std::array<Two, kLanes / 2>;
using Tile = std::array<double, Cells::kTileRows + kLanes>;

double total(const Lanes& lanes) { return (lanes[0][0] + lanes[0][1]) + (lanes[1][0] + lanes[1][1]); }

/// Sums distances from the first value, which keeps the digits of timestamps and other large offsets.
Moments moments_of_tile(Tile& tile, size_t count) {
  const double origin = tile[0];
  std::fill_n(&tile[count], kLanes, origin);
  Lanes sums{};
  Lanes squares{};
  Lanes low{Two{origin, origin}, Two{origin, origin}};
  Lanes high = low;
  for (size_t i = 0; i < count; i += kLanes) {
    for (size_t lane = 0; lane < sums.size(); ++lane) {
      const Two value{tile[i + 2 * lane], tile[i + 2 * lane + 1]};
      sums[lane] += value - origin;
      squares[lane] += (value - origin) * (value - origin);
      low[lane] = value < low[lane] ? value : low[lane];
      high[lane] = high[lane] < value ? value : high[lane];
    }
  }
  const double offset = total(sums) / static_cast<double>(count);
  return {count, origin + offset, std::max(0.0, total(squares) - offset * total(sums)),
          std::min({low[0][0], low[0][1], low[1][0], low[1][1]}),
          std::max({high[0][0], high[0][1], high[1][0], high[1][1]})};
}

/// Moves the values that count to the front of the tile.
size_t keep_present(Tile& tile, size_t count, const uint8_t* mask) {
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    const double value = tile[i];
    tile[kept] = value;
    kept += static_cast<size_t>(!std::isnan(value)) & (mask == nullptr ? 1U : mask[i]);
  }
  return kept;
}

void add_tile(Moments& all, Tile& tile, size_t count, const uint8_t* mask) {
  // Most tiles are complete, and a missing value shows in the mean.
  if (mask == nullptr || std::find(mask, mask + count, 0) == mask + count) {
    if (const Moments whole = moments_of_tile(tile, count); !std::isnan(whole.mean)) return all.merge(whole);
  }
  if (const size_t kept = keep_present(tile, count, mask); kept > 0) all.merge(moments_of_tile(tile, kept));
}

}  // namespace

/// Chan, Golub and LeVeque's rule.
void Moments::merge(const Moments& part) {
  const double fraction = static_cast<double>(part.count) / static_cast<double>(count + part.count);
  const double step = part.mean - mean;
  squares += part.squares + (static_cast<double>(count) * fraction * step) * step;
  mean += step * fraction;
  count += part.count;
  min = std::min(min, part.min);
  max = std::max(max, part.max);
}

std::vector<Moments> moments_of(std::span<const Cells* const> columns, const RowMask& mask) {
  // Neighbours in a row-major array fraction cache lines, so they are visited together.
  constexpr size_t kMostNeighbours = 16;
  const auto threads = static_cast<size_t>(thread_count());
  const size_t rounds = (columns.size() + kMostNeighbours * threads - 1) / (kMostNeighbours * threads);
  const size_t groups = std::min(columns.size(), rounds * threads);
  std::vector<Moments> moments(columns.size());
  parallel_for(groups, [&](size_t group, int /*worker*/) {
    const size_t begin = group * columns.size() / groups;
    const size_t end = (group + 1) * columns.size() / groups;
    const size_t rows = columns[begin]->rows();
    Tile tile{};
    for (size_t first = 0; first < rows; first += Cells::kTileRows) {
      const size_t count = std::min(Cells::kTileRows, rows - first);
      for (size_t column = begin; column < end; ++column) {
        all_gather(*columns[column]).read(first, {tile.data(), count});
        add_tile(moments[column], tile, count, mask.empty() ? nullptr : &mask[first]);
      }
    }
  });
  return moments;
}

}  // namespace manyfit
