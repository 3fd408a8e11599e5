#include "ensemble/tabular/divided_rows.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <zlib.h>

#include "lib/core/parallel.hpp"
#include "lib/devices/world.hpp"
#include "lib/engine/checksum.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {
namespace {

uint32_t checksum_of(const Column& column) {
  uint32_t checksum = 0;
  std::array<double, Cells::kTileRows> tile{};
  for (size_t first = 0; first < column.cells.rows(); first += tile.size()) {
    const size_t count = std::min(tile.size(), column.cells.rows() - first);
    column.cells.read(first, {tile.data(), count});
    checksum = extend_crc(checksum, tile.data(), count);
  }
  for (size_t code = 0; column.labels && code < column.labels->size(); ++code)
    checksum = extend_crc(checksum, (*column.labels)[code].data(), (*column.labels)[code].size());
  return checksum;
}

/// Each rank is about to keep only a part of its copy, after which a stale one could not be told.
void require_same_copies(const Features& features, const TableData& table) {
  std::set<std::string_view> ignored;
  for (const FeatureColumn& column : features.columns) {
    if (column.role == Role::ignored) ignored.insert(column.name);
  }
  std::vector<uint32_t> checksums(table.columns.size());
  parallel_for(checksums.size(), [&](size_t i, int /*worker*/) {
    if (!ignored.contains(table.columns[i].name)) checksums[i] = checksum_of(table.columns[i]);
  });
  world().require_same_data(extend_crc(0, checksums.data(), checksums.size()));
}

}  // namespace

Encoded encode_among_ranks(const Features& features, Table table) {
  for (const size_t size : {table.rows(), features.inputs(), features.outputs(), size_t{features.objective.weighted}})
    world().require_same_data(size);
  if (!is_spread(data_of(table))) require_same_copies(features, data_of(table));
  const int rank = world().rank();
  const std::vector<size_t> in_table = starts_of_ranks(data_of(table));
  table = to_table(slice(std::move(data_of(table)), in_table[rank], in_table[rank + 1]));
  Encoded data = features.encode(std::move(table), Encode::inputs_and_targets);

  const std::vector<size_t> starts = world().starts(data.rows);
  data.held = {starts[rank], data.rows};
  data.rows = starts.back();
  Buffer<float> y(data.rows * data.y_columns);
  std::copy_n(data.y.data(), data.held.count * data.y_columns, y.data() + data.held.first * data.y_columns);
  world().fill_in(std::span(y.data(), data.rows * data.y_columns), starts, data.y_columns);
  data.y = std::move(y);
  for (uint32_t& position : data.positions) position += in_table[rank];
  if (data.rows < in_table.back()) data.positions = world().concatenate(data.positions);
  return data;
}

uint32_t checksum_of_inputs(const Dataset& data, size_t inputs) {
  struct Piece {
    uLong checksum;
    size_t bytes;
  };
  const size_t values = std::min(data.rows, data.held.count) * inputs;
  const Piece own{extend_crc(0, data.x, values, inputs), values * sizeof(float)};
  uLong all = 0;
  for (const Piece piece : (data.is_divided() ? world() : alone()).gather(own))
    all = crc32_combine(all, piece.checksum, static_cast<z_off_t>(piece.bytes));
  return all;
}

}  // namespace manyfit
