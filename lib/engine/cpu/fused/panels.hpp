// How a batch is laid out, and how rows get in and out of that layout.
#pragma once

#include <cstddef>

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/simd/transpose.hpp"
#include "lib/engine/member.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

constexpr int kPanelVectors = 2;
constexpr int kPanel = kPanelVectors * kLanes;

/// Unsigned, which divides sooner.
MANYFIT_INLINE int ceil_div(unsigned size, unsigned unit) { return static_cast<int>((size + unit - 1) / unit); }

/// A matrix of lines by lanes, cut into panels of kPanel lanes that are each contiguous, as a product wants to read
/// them.
///
/// A layer's values have a line for each unit and a lane for each row of the batch. So no width needs padding, the loss
/// is computed for a vector of rows at a time, and weights are only ever broadcast, from the layout they are saved in.
struct Panels {
  float* data;
  size_t stride;

  MANYFIT_INLINE static size_t stride_for(int lines) { return panel_stride(static_cast<unsigned>(lines), kLanes); }
  MANYFIT_INLINE static size_t size_for(int lines, int lanes) { return stride_for(lines) * ceil_div(lanes, kPanel); }

  MANYFIT_INLINE float* at(int line, int lane) const {
    return data + static_cast<unsigned>(lane) / kPanel * stride + static_cast<size_t>(line) * kPanel +
           static_cast<unsigned>(lane) % kPanel;
  }
  MANYFIT_INLINE float* panel(int index) const { return data + index * stride; }
  /// A line's first vector in a panel.
  MANYFIT_INLINE Vec* in_panel(int line, int index) const {
    return reinterpret_cast<Vec*>(panel(index)) + ptrdiff_t{line} * kPanelVectors;
  }
  /// A line's vector at `lane`; the next line's is kPanelVectors on.
  MANYFIT_INLINE Vec* vector(int line, int lane) const { return reinterpret_cast<Vec*>(at(line, lane)); }
  /// All lines' vectors at `lane`.
  MANYFIT_INLINE Strided<Vec> rows(int lane) const { return {vector(0, lane), kPanelVectors}; }
};

/// Numbers in a row that is fetched whole, a batch ahead. Longer ones are fetched as the rows before them are read.
constexpr int kShortRow = 96;

/// The most rows that are listed, gathered or scattered at once.
constexpr int kChunk = 256;

/// 0, 1, 2, ...
inline constexpr struct InOrder {
  uint32_t rows[kChunk];
  constexpr InOrder() : rows() {
    for (uint32_t i = 0; i < kChunk; ++i) rows[i] = i;
  }
} kInOrder;

/// Rows of a row-major matrix, in any order.
struct RowSource {
  const float* matrix;
  int width;
  const uint32_t* rows;
  size_t pitch = static_cast<size_t>(width);  ///< from one row to the next

  MANYFIT_INLINE const float* operator[](int i) const { return matrix + rows[i] * pitch; }
};

template <int... Lane>
MANYFIT_INLINE Vec column_of(const float* const (&rows)[kLanes], int column,
                             std::integer_sequence<int, Lane...> /*lanes*/) {
  return Floats{rows[Lane][column]...};
}

/// Puts rows `first` to `last` in the lanes of the same numbers. Lanes left over in the last vector repeat the last
/// row.
inline void gather(const RowSource& from, int first, int last, Panels to) {
  const auto find = [&](const float*(&rows)[kLanes], int lane) __attribute__((always_inline)) {
    if (lane + kLanes <= last) return unrolled<kLanes>([&](auto i) { rows[i] = from[lane + i]; });
    unrolled<kLanes>([&](auto i) { rows[i] = from[smaller(lane + i, last - 1)]; });
  };
  for (int lane = first; lane < last; lane += kLanes) {
    Vec* lines = to.vector(0, lane);
    if (lane + 1 == last) {
      for (int column = 0; column < from.width; ++column) lines[column * kPanelVectors] = Vec(from[lane][column]);
      continue;
    }
    const float* rows[kLanes];
    find(rows, lane);
    if (from.width < kLanes) {
#pragma GCC unroll 1
      for (int column = 0; column < from.width; ++column) {
        lines[column * kPanelVectors] = column_of(rows, column, std::make_integer_sequence<int, kLanes>{});
      }
      continue;
    }
    const auto move_square = [&](int column) __attribute__((always_inline)) {
      Square square;
      unrolled<kLanes>([&](auto i) { square[i] = Vec::load(rows[i] + column); });
      transpose(square);
      unrolled<kLanes>([&](auto i) { lines[(column + i) * kPanelVectors] = square[i]; });
    };
    const int end = from.width - kLanes;  // the last square overlaps, so as not to read past a row
    if (from.width > kShortRow) {
      const float* upcoming[kLanes];
      find(upcoming, lane + kLanes);
      for (int column = 0; column < end; column += kLanes) {
        unrolled<kLanes>([&](auto i) { __builtin_prefetch(upcoming[i] + column); });
        move_square(column);
      }
    } else {
      for (int column = 0; column < end; column += kLanes) move_square(column);
    }
    move_square(end);
  }
}

/// Some columns of some rows of a matrix of floats or bytes.
struct Selection {
  const Numbers& matrix;
  size_t pitch;
  const uint32_t* rows;
  int column;
  int width;

  MANYFIT_INLINE void read(int row, int first, int count, float* to) const {
    matrix.read(rows[row] * pitch, column + first, count, to);
  }
};

/// Bytes are widened a tile at a time, on their way into the lanes.
inline void gather_numbers(const Selection& from, int first, int last, Panels to) {
  if (from.matrix.bytes == nullptr)
    return gather(RowSource{from.matrix.floats + from.column, from.width, from.rows, from.pitch}, first, last, to);
  constexpr int kCacheLine = 64;
  float tile[kLanes][kCacheLine];
  for (int lane = first; lane < last; lane += kLanes) {
    const int rows = smaller(kLanes, last - lane);
    for (int column = 0; column < from.width; column += kCacheLine) {
      const int width = smaller(kCacheLine, from.width - column);
      for (int i = 0; i < rows; ++i) {
        const size_t upcoming = from.rows[smaller(lane + kLanes + i, last - 1)];
        __builtin_prefetch(from.matrix.bytes + upcoming * from.pitch + from.column + column);
        from.read(lane + i, column, width, tile[i]);
      }
      gather(RowSource{tile[0], width, kInOrder.rows, kCacheLine}, 0, rows, {to.at(column, lane), to.stride});
    }
  }
}

/// Writes the first `rows` lanes out as a row-major matrix.
inline void scatter(Panels from, int rows, int width, float* to) {
  for (int lane = 0; lane < rows; lane += kLanes) {
    const float* lines = from.at(0, lane);
    float* first_row = to + static_cast<size_t>(lane) * width;
    if (width < kLanes || lane + kLanes > rows) {
      for (int i = 0; i < smaller(kLanes, rows - lane); ++i) {
        for (int column = 0; column < width; ++column) first_row[i * width + column] = lines[column * kPanel + i];
      }
      continue;
    }
    for (int next = 0; next < width; next += kLanes) {
      const int column = smaller(next, width - kLanes);
      Square square;
      unrolled<kLanes>([&](auto i) { square[i] = Vec::load(lines + (column + i) * kPanel); });
      transpose(square);
      unrolled<kLanes>([&](auto i) { square[i].store(first_row + i * width + column); });
    }
  }
}

inline void rescale(Panels values, int lines, int lanes, const Rescale* by) {
  for (int lane = 0; lane < lanes; lane += kLanes) {
    for (int line = 0; line < lines; ++line) {
      Vec& value = *values.vector(line, lane);
      value = mul_add(value, Vec(by[line].scale), Vec(by[line].shift));
    }
  }
}

/// The lanes past the last row may hold anything, until a kernel that sums across lanes has them cleared.
inline void clear_spare_lanes(Panels values, int lines, int lanes) {
  if (lanes % kLanes == 0) return;
  const int lane = lanes / kLanes * kLanes;
  const Mask real = first_lanes(lanes - lane);
  for (int line = 0; line < lines; ++line)
    *values.vector(line, lane) = select(real, *values.vector(line, lane), Vec(0));
}

/// Makes lines `first` to `last` the lanes of `to`, in whole squares. What lies past either end is of no meaning.
inline void transpose(Panels from, int first, int last, int lanes, Panels to) {
  for (int line = first; line < last; line += kLanes) {
    for (int lane = 0; lane < lanes; lane += kLanes) {
      const Vec* source = from.vector(line, lane);
      Vec* target = to.vector(lane, line);  // NOLINT(readability-suspicious-call-argument)
      Square square;
      unrolled<kLanes>([&](auto i) { square[i] = source[i * kPanelVectors]; });
      transpose(square);
      unrolled<kLanes>([&](auto i) { target[i * kPanelVectors] = square[i]; });
    }
  }
}

}  // namespace manyfit::cpu::MANYFIT_ISA
