// A sum over the rows, and over any positions, as the gradient by weights is. Both factors have the rows in their
// lanes.
//
// One factor is read where it lies, `Rows` rows at a time, so a window's taps are lines like any others. The other is
// packed, with so many rows of one or several columns in each vector. Each result is then spread over `Rows` lanes,
// which are added up last. With a whole vector of rows nothing is shuffled until then, which suits a deep sum with few
// results. With a quad there is less to add up, and a width is still rounded up to only a few columns.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/tensors/walk.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

template <int Rows>
class DeepProduct {
 public:
  /// Roughly, in multiply-adds, if the factor `columns` is the one that is packed.
  MANYFIT_INLINE static int64_t cost(const program::Instruction& instruction, const Factor (&of)[3], int rows,
                                     int columns) {
    constexpr int kOfPacking = kTogether > 1 ? 16 : 6;
    constexpr int kOfAddingUp = kTogether > 1 ? 9 : 5;
    constexpr int kOfLoneNumber = 3;
    int64_t down = 1, across = 1, positions = 1, groups = 1;
    bool is_contiguous = kTogether > 1;
    for (int axis = instruction.rank; axis-- > 1;) {
      const int64_t stride = of[0].strides[axis];
      const bool is_across = stride != 0 && of[3 - columns].strides[axis] == 0;
      is_contiguous &= !is_across || stride == across;
      (stride == 0                      ? positions
       : is_across                      ? across
       : of[columns].strides[axis] == 0 ? down
                                        : groups) *= instruction.extents[axis];
    }
    const int64_t vectors = (across + kTogether - 1) / kTogether;
    const int64_t strips = (vectors + kWidest - 1) / kWidest;
    const int64_t tiles = (down + kTallest - 1) / kTallest * strips;
    // A load takes nearly as long as two multiply-adds.
    const int64_t of_term = larger(down * vectors, 2 * (down * strips + vectors * tiles / strips));
    const int64_t blocks = (positions * ceil_div(rows, kLanes) + kMostVectors - 1) / kMostVectors;
    return groups * (positions * ceil_div(rows, Rows) * (of_term + kOfPacking * vectors) +
                     blocks * down * (kOfAddingUp * vectors + (is_contiguous ? 0 : kOfLoneNumber * across)));
  }

  MANYFIT_INLINE DeepProduct(const Frame& frame, const program::Instruction& instruction, const Factor (&of)[3],
                             int columns)
      : rows_(frame.rows),
        adds_(instruction.adds_to_result(frame.continues)),
        packed_(reinterpret_cast<Vec*>(frame.scratch)),
        of_{of[kY], of[3 - columns], of[columns]} {
    for (int axis = 1; axis < instruction.rank; ++axis) {
      const auto moves = [&](int operand) { return of_[operand].strides[axis] != 0; };
      (!moves(kY)         ? positions_
       : !moves(kColumns) ? walks_[kLines]
       : !moves(kLines)   ? walks_[kColumns]
                          : walks_[kY])
          .add(instruction.extents[axis], of_, axis);
    }
    for (const int side : {kLines, kColumns}) clear_spare_lanes(of_[side], instruction, rows_);
  }

  [[gnu::noinline]] void run() {
    // Blocks of equal depth: a shallow last one would spend most of its time on adding up lanes.
    const int64_t all = positions_.turns * ceil_div(rows_, kLanes);
    const int64_t blocks = (all + kMostVectors - 1) / kMostVectors;
    int64_t panel[]{0, 0, 0};
    for (int row = 0; row < rows_; row += kPanel) {
      do {
        for (int lane = 0; lane < smaller(kPanel, rows_ - row); lane += kLanes) {
          sources_[vectors_++] = {panel[kColumns] + lane + positions_.at[kColumns], depth_};
          for (int first = lane; first < smaller(lane + kLanes, rows_ - row); first += Rows)
            terms_[depth_++] = panel[kLines] + first + positions_.at[kLines];
          if (vectors_ * blocks >= all) multiply();
        }
      } while (positions_.next());
      for (const int side : {kLines, kColumns}) panel[side] += of_[side].panel;
    }
    if (vectors_ > 0) multiply();
  }

 private:
  static constexpr int kY = 0, kLines = 1, kColumns = 2;
  static constexpr int kTogether = kLanes / Rows;  ///< the columns in a packed vector
  static constexpr int kWidest = kRegisters == 16 ? 3 : kTogether > 1 ? 4 : 6;
  static constexpr int kTallest = kRegisters == 16 ? 4 : 24 / kWidest;
  /// Of rows, in a block. A packed strip of that depth stays in the first-level cache.
  static constexpr int kMostVectors = 6 * 1024 / (kWidest * kTogether * kLanes);

  /// Some lines or columns: where they lie in their factor, and in the result.
  struct Strip {
    int count;
    bool is_contiguous;
    const float* factors[larger(kTallest, kWidest* kTogether)];
    int64_t results[larger(kTallest, kWidest* kTogether)];
  };

  /// With the next so many of that side.
  MANYFIT_INLINE void fill(Strip& strip, int side, int count) {
    Walk<3>& walk = walks_[side];
    strip.count = count;
    strip.is_contiguous = true;
    for (int i = 0; i < count; ++i, walk.next()) {
      strip.factors[i] = of_[side].first + walks_[kY].at[side] + walk.at[side];
      strip.results[i] = walk.at[kY];
      if (side == kColumns) strip.is_contiguous &= strip.results[i] == strip.results[0] + i;
    }
  }

  [[gnu::noinline]] void multiply() {
    const auto all = static_cast<int>(walks_[kColumns].turns);
    const Strips strips({0, ceil_div(all, kTogether)}, kWidest);
    do {
      for (int index = 0; index < strips.count; ++index) {
        const Range own = strips.lines(index, index + 1);
        Strip columns;
        fill(columns, kColumns, smaller(own.last * kTogether, all) - own.first * kTogether);
        with_count<kWidest>(
            own.size(), [&](auto width) __attribute__((always_inline)) { meet_all_lines<width>(columns); });
      }
    } while (walks_[kY].next());
    vectors_ = depth_ = 0;
    adds_ = true;
  }

  /// Positions a power of two apart would crowd a few sets of the cache, so even whole vectors are packed. Vector j has
  /// the columns j, Width + j and so on. Past the last column, that one is taken again.
  template <int Width>
  MANYFIT_INLINE void pack(const Strip& columns) const {
    const float* own[kTogether * Width];
    for (int i = 0; i < kTogether * Width; ++i) own[i] = columns.factors[smaller(i, columns.count - 1)];
    for (const Source *source = sources_, *end = source + vectors_; source != end; ++source) {
      const int64_t offset = source->offset;
      Vec* to = packed_ + source->first_term * Width;
      unrolled<Width>([&](auto j) __attribute__((always_inline)) {
        Vec square[kTogether];
        unrolled<kTogether>([&](auto i) { square[i] = Vec::load(own[i * Width + j] + offset); });
        if constexpr (kTogether > 1) transpose_quads(square);
        unrolled<kTogether>([&](auto i) { to[i * Width + j].lanes = square[i].lanes; });
      });
    }
  }

  template <int Width>
  [[gnu::noinline]] void meet_all_lines(const Strip& columns) {
    pack<Width>(columns);
    const Strips strips({0, static_cast<int>(walks_[kLines].turns)}, kTallest);
    for (int index = 0; index < strips.count; ++index) {
      Strip lines;
      fill(lines, kLines, strips.low + (index < strips.taller ? 1 : 0));
      with_count<kTallest>(
          lines.count, [&](auto height) __attribute__((always_inline)) { tile<height, Width>(lines, columns); });
    }
  }

  template <int Height, int Width>
  [[gnu::noinline]] void tile(const Strip& lines, const Strip& columns) const {
    Tile<Height, Width> tile;
    tile.clear();
    const float* left[Height];
    unrolled<Height>([&](auto i) { left[i] = lines.factors[i]; });
    const Vec* right = packed_;
    for (const int64_t *term = terms_, *end = terms_ + depth_; term != end; ++term, right += Width) {
      const auto of_line = [&](int i) {
        return kTogether > 1 ? repeat_quad(left[i] + *term) : Vec::load(left[i] + *term);
      };
      // The shorter side is held in registers.
      Vec held[smaller(Height, Width)];
      unrolled<smaller(Height, Width)>([&](auto i) { held[i] = in_register(Width <= Height ? right[i] : of_line(i)); });
      unrolled<larger(Height, Width)>([&](auto i) __attribute__((always_inline)) {
        const Vec own = in_register(Width <= Height ? of_line(i) : right[i]);
        unrolled<smaller(Height, Width)>([&](auto j) __attribute__((always_inline)) {
          Vec& sum = tile.sums[Width <= Height ? int{i} : int{j}][Width <= Height ? int{j} : int{i}];
          sum = mul_add(own, held[j], sum);
        });
      });
    }
    float totals[kTallest * larger(kWidest, kLanes) + kLanes];
    put(totals, add_up(tile, totals), lines, columns);
  }

  /// It returns how far apart the lines of `totals` are.
  template <int Height, int Width>
  MANYFIT_INLINE static int add_up(const Tile<Height, Width>& tile, float* totals) {
    if constexpr (kTogether > 1) {
      unrolled<Height>([&](auto i)
                           __attribute__((always_inline)) { quad_sums(tile.sums[i]).store(totals + i * kLanes); });
      return kLanes;
    }
    unrolled<(Height * Width + kLanes - 1) / kLanes>([&](auto index) __attribute__((always_inline)) {
      Square square;
      unrolled<kLanes>([&](auto i) {
        constexpr int kPlace = decltype(index)::value * kLanes + i;
        square[i] = kPlace < Height * Width ? tile.sums[kPlace / Width % Height][kPlace % Width] : Vec(0);
      });
      row_sums(square).store(totals + index * kLanes);
    });
    return Width;
  }

  MANYFIT_INLINE void put(const float* totals, int stride, const Strip& lines, const Strip& columns) const {
    for (int i = 0; i < lines.count; ++i, totals += stride) {
      float* y = of_[kY].first + walks_[kY].at[kY] + lines.results[i];
      if (kTogether > 1 && columns.is_contiguous) {
        y += columns.results[0];
        store_some(adds_ ? Vec::load(totals) + Vec::load(y) : Vec::load(totals), y, columns.count);
        continue;
      }
#pragma GCC unroll 1
      for (int j = 0; j < columns.count; ++j) y[columns.results[j]] = totals[j] + (adds_ ? y[columns.results[j]] : 0);
    }
  }

  int rows_;
  bool adds_;
  Vec* packed_;
  Factor of_[3];
  Walk<3> positions_;
  Walk<3> walks_[3];  ///< the loops along which only that factor moves; for y, both

  // The block at hand.
  struct Source {
    int64_t offset;
    int64_t first_term;
  };
  int vectors_ = 0;
  Source sources_[kMostVectors];  ///< of the factor that is packed
  int depth_ = 0;
  int64_t terms_[kMostVectors * kTogether];  ///< of the other, by their offsets
};

}  // namespace manyfit::cpu::MANYFIT_ISA
