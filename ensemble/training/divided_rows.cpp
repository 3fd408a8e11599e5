#include "ensemble/training/divided_rows.hpp"

#include <algorithm>

#include <zlib.h>

#include "ensemble/training/where.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {

Encoded encode_among_ranks(const Features& features, Table table) {
  for (const size_t size : {table.rows(), features.inputs(), features.outputs(), size_t{features.objective.weighted}})
    require_same_data(size);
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
  const size_t bytes = std::min(data.rows, data.held.count) * inputs * sizeof(float);
  const Piece own{bytes > 0 ? crc32_z(0, reinterpret_cast<const Bytef*>(data.x), bytes) : 0, bytes};
  uLong all = 0;
  for (const Piece piece : (data.is_divided() ? world() : alone()).gather(own))
    all = crc32_combine(all, piece.checksum, static_cast<z_off_t>(piece.bytes));
  return all;
}

}  // namespace manyfit
