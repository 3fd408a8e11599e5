#include "lib/io/table/cells.hpp"

#include <cfloat>
#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/table/pages.hpp"

namespace manyfit {
namespace {

bool fits_float(double value) {
  return std::isnan(value) || (std::abs(value) <= FLT_MAX && static_cast<float>(value) == value);
}

template <class From, class To>
void copy_strided(const From* from, size_t stride, size_t count, To* to) {
  if (stride == 1) {
    std::transform(from, from + count, to, [](From value) { return static_cast<To>(value); });
  } else {
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i * stride]);
  }
}

/// Of the values from row `first` on, those in the rows of `rank`.
std::span<double> part_of(int rank, const std::vector<size_t>& starts, size_t first, std::span<double> values) {
  const auto place = [&](size_t row) { return std::clamp(row, first, first + values.size()) - first; };
  return values.subspan(place(starts[rank]), place(starts[rank + 1]) - place(starts[rank]));
}

}  // namespace

void refuse_spread_table() {
  refuse("This table was read with split_files, so it serves only to train with split \"data\".");
}

std::vector<Chunk> pack_columns(std::span<const double> matrix, size_t columns) {
  if (columns == 0) return {};
  const size_t rows = matrix.size() / columns;
  const auto bytes_of = [&](const Chunk& chunk) {
    return (chunk.storage == Storage::doubles ? rows : (rows + 1) / 2) * sizeof(double);
  };

  std::vector<Chunk> chunks(columns);
  size_t bytes = 0;
  for (size_t column = 0; column < columns; ++column) {
    size_t fitting = 0;
    while (fitting < rows && fits_float(matrix[fitting * columns + column])) ++fitting;
    chunks[column].storage = fitting == rows ? Storage::floats : Storage::doubles;
    bytes += bytes_of(chunks[column]);
  }

  const std::shared_ptr<std::byte> block = allocate_block(bytes);
  std::byte* next = block.get();
  for (size_t column = 0; column < columns && rows > 0; ++column) {
    Chunk& chunk = chunks[column];
    chunk = {block, next, rows, 1, chunk.storage};
    if (chunk.storage == Storage::doubles) {
      copy_strided(&matrix[column], columns, rows, reinterpret_cast<double*>(next));
    } else {
      copy_strided(&matrix[column], columns, rows, reinterpret_cast<float*>(next));
    }
    next += bytes_of(chunk);
  }
  return chunks;
}

Chunk pack_column(std::span<const double> values) { return pack_columns(values, 1).front(); }

Chunk missing_chunk(size_t rows) { return {nullptr, &kMissing, rows, 0, Storage::doubles}; }

void Cells::append(Chunk chunk) {
  if (chunk.rows == 0) return;
  ends_.push_back(rows() + chunk.rows);
  chunks_.push_back(std::move(chunk));
}

void Cells::append(const Cells& other) {
  for (const Chunk& chunk : other.chunks_) append(chunk);
}

void Cells::drop_last() {
  --ends_.back();
  if (--chunks_.back().rows > 0) return;
  ends_.pop_back();
  chunks_.pop_back();
}

Cells Cells::spread(std::shared_ptr<const std::vector<size_t>> starts) const {
  Cells all;
  all.append(missing_chunk((*starts)[world().rank()]));
  all.append(*this);
  all.append(missing_chunk(starts->back() - all.rows()));
  all.starts_ = std::move(starts);
  return all;
}

Cells Cells::slice(size_t first, size_t last) const {
  Cells part;
  for (auto i = static_cast<size_t>(std::ranges::upper_bound(ends_, first) - ends_.begin()); first < last; ++i) {
    Chunk chunk = chunks_[i];
    const size_t offset = (first - (ends_[i] - chunk.rows)) * chunk.stride;
    chunk.data = static_cast<const std::byte*>(chunk.data) + offset * chunk.cell_bytes();
    chunk.rows = std::min(last, ends_[i]) - first;
    first += chunk.rows;
    part.append(std::move(chunk));
  }
  return part;
}

void Cells::read(size_t first, std::span<double> values) const {
  if (starts_) refuse_spread_table();
  read_held(first, values);
}

void GatheredCells::read(size_t first, std::span<double> values) const {
  cells_.read_held(first, values);
  for (int rank = 0; cells_.starts_ && rank < world().size(); ++rank)
    world().copy_from(rank, part_of(rank, *cells_.starts_, first, values));
}

void Cells::read_held(size_t first, std::span<double> values) const {
  size_t done = 0;
  for (auto i = static_cast<size_t>(std::ranges::upper_bound(ends_, first) - ends_.begin()); done < values.size();
       ++i) {
    const Chunk& chunk = chunks_[i];
    const size_t offset = (first + done - (ends_[i] - chunk.rows)) * chunk.stride;
    const size_t count = std::min(values.size(), ends_[i] - first) - done;
    const auto copy = [&](const auto* cells) { copy_strided(cells + offset, chunk.stride, count, &values[done]); };
    switch (chunk.storage) {
      case Storage::bytes: copy(static_cast<const uint8_t*>(chunk.data)); break;
      case Storage::floats: copy(static_cast<const float*>(chunk.data)); break;
      case Storage::doubles: copy(static_cast<const double*>(chunk.data)); break;
    }
    done += count;
  }
}

std::pair<size_t, size_t> Cells::held_rows() const {
  return starts_ ? std::pair((*starts_)[world().rank()], (*starts_)[world().rank() + 1]) : std::pair(size_t{0}, rows());
}

Cells Cells::looked_up(std::span<const double> by_code) const {
  return transformed([&](double code) { return std::isnan(code) ? kMissing : by_code[static_cast<size_t>(code)]; });
}

void Cells::release_before(size_t row) {
  for (; released_ < chunks_.size() && ends_[released_] <= row; ++released_) chunks_[released_].owner.reset();
}

}  // namespace manyfit
