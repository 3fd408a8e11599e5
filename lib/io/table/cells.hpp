// The cells of one column. Every cell is a number: a value, a date in seconds or a label's code; NaN is a missing one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace manyfit {

/// How cells are stored. Each has the value of its size.
enum class Storage : uint8_t { bytes = 1, floats = 4, doubles = 8 };

/// Consecutive cells in memory that `owner` keeps alive, usually along with the same rows of other columns.
struct Chunk {
  std::shared_ptr<const void> owner;
  const void* data = nullptr;
  size_t rows = 0;
  size_t stride = 1;  ///< In elements.
  Storage storage = Storage::floats;

  size_t cell_bytes() const { return static_cast<size_t>(storage); }
};

/// Copies a row-major matrix into one block, with a chunk for each column: of floats, where that loses nothing.
std::vector<Chunk> pack_columns(std::span<const double> matrix, size_t columns);
/// The same for one column, in memory of its own.
Chunk pack_column(std::span<const double> values);
Chunk missing_chunk(size_t rows);

[[noreturn]] void refuse_spread_table();

/// Passes over anything that has `rows` and `read`.
template <class Readable>
class CellPasses {
 public:
  /// Work goes in tiles that start at multiples of this, so that no sum depends on how the rows were chunked.
  static constexpr size_t kTileRows = 512;

  /// Calls `visit(row, value)` for each cell in order.
  template <class Visit>
  void for_each(Visit&& visit) const {
    std::array<double, kTileRows> tile{};
    for (size_t first = 0; first < self().rows(); first += kTileRows) {
      const size_t count = std::min(kTileRows, self().rows() - first);
      self().read(first, {tile.data(), count});
      for (size_t i = 0; i < count; ++i) visit(first + i, tile[i]);
    }
  }

  /// The first row whose value satisfies `test`, or `rows()`.
  template <class Test>
  size_t find(Test&& test) const {
    size_t found = self().rows();
    for_each([&](size_t row, double value) { found = row < found && test(value) ? row : found; });
    return found;
  }

 private:
  friend Readable;
  CellPasses() = default;
  const Readable& self() const { return static_cast<const Readable&>(*this); }
};

/// Nothing here talks to other ranks. Cells that are spread are read through `all_gather`.
class Cells : public CellPasses<Cells> {
 public:
  void append(Chunk chunk);
  void append(const Cells& other);
  void drop_last();
  size_t rows() const { return ends_.empty() ? 0 : ends_.back(); }
  std::span<const Chunk> chunks() const { return chunks_; }

  /// These cells as this rank's part of a longer column. `starts` has each rank's first row, and then the end.
  Cells spread(std::shared_ptr<const std::vector<size_t>> starts) const;
  /// Of cells that are spread; otherwise null.
  const std::vector<size_t>* starts() const { return starts_.get(); }
  /// The cells from `first` to before `last`, which this rank must hold. They are not copied.
  Cells slice(size_t first, size_t last) const;

  /// Fills `values` from row `first` on. It refuses cells that are spread.
  void read(size_t first, std::span<double> values) const;

  /// New cells with `change(value)` for each value that this rank holds.
  template <class Change>
  Cells transformed(Change&& change) const {
    constexpr size_t kChunkRows = size_t{1} << 16;
    Cells result;
    std::vector<double> values;
    for (auto [first, end] = held_rows(); first < end; first += kChunkRows) {
      values.resize(std::min(kChunkRows, end - first));
      read_held(first, values);
      std::ranges::transform(values, values.begin(), change);
      result.append(pack_column(values));
    }
    return starts_ ? result.spread(starts_) : result;
  }

  /// New cells with `by_code[code]` for each code.
  Cells looked_up(std::span<const double> by_code) const;

  /// Lets go of the chunks that end at or before `row`. They must not be read again.
  void release_before(size_t row);

 private:
  friend class GatheredCells;
  std::pair<size_t, size_t> held_rows() const;
  void read_held(size_t first, std::span<double> values) const;

  std::shared_ptr<const std::vector<size_t>> starts_;
  std::vector<Chunk> chunks_;
  std::vector<size_t> ends_;
  size_t released_ = 0;
};

/// All of a column's cells. If they are spread, each call is a collective: all ranks must make it, in the same order.
class GatheredCells : public CellPasses<GatheredCells> {
 public:
  explicit GatheredCells(const Cells& cells) : cells_(cells) {}
  size_t rows() const { return cells_.rows(); }
  void read(size_t first, std::span<double> values) const;

 private:
  const Cells& cells_;
};
inline GatheredCells all_gather(const Cells& cells) { return GatheredCells(cells); }

}  // namespace manyfit
