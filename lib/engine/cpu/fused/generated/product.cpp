// A product of one factor that is broadcast and one that lies along the lanes, in register tiles that fit its shape.
//
// Each element is summed in the order of the depth, whichever tile it falls to.
#include <algorithm>

#include "lib/engine/cpu/fused/generated/writers.hpp"

namespace manyfit::cpu::generated {
namespace {

/// Lines by positions by vectors, each with a register for its sum.
struct Tile {
  int lines;
  int positions;
  Group group;

  int columns() const { return positions * group.vectors; }
};

class ProductWriter {
 public:
  ProductWriter(Assembler& code, const Nest& nest) : code_(code), nest_(nest) {
    for (const Loop& loop : nest.loops) {
      (loop.strides[result] == 0 ? depths_ : loop.strides[left] == 0 ? positions_ : groups_).push_back(loop);
    }
    line_ = take_longest(groups_, [](const Loop& loop) { return loop.strides[right] == 0; });
    depth_ = take_longest(depths_, [](const Loop& /*any*/) { return true; });
    position_ = take_longest(positions_, [&](const Loop& loop) { return &loop == &positions_.back(); });
  }

  void write() {
    // Where results overlap, the tiles decide the order of their sums, which must not depend on the rows.
    const bool is_rigid = nest_.adds && nest_.has_rows;
    // A tile of one vector would load a number for each multiply-add, so a last vector joins the group before it.
    code_.for_each_group(nest_, is_rigid ? 2 : best_columns(), is_rigid ? 2 : best_columns() + 1, [&](Group group) {
      const int vectors = is_rigid ? 2 : group.vectors;
      const int most_positions = std::max(1, best_columns() / vectors);
      code_.repeat(positions_, [&] {
        code_.in_pieces(position_, most_positions, [&](int positions) {
          code_.repeat(groups_, [&] {
            code_.in_pieces(line_, most_lines(positions * vectors), [&](int lines) {
              write_tile({lines, positions, group});
            });
          });
        });
      });
    });
  }

 private:
  static constexpr int kMostColumns = 8;

  /// One of a single turn stands in for none.
  Loop take_longest(std::vector<Loop>& loops, const auto& suits) const {
    const auto longest =
        std::ranges::max_element(loops, {}, [&](const Loop& loop) { return suits(loop) ? loop.turns : 0; });
    if (longest == loops.end() || !suits(*longest)) return {1, Strides(nest_.operands.size())};
    Loop taken = std::move(*longest);
    loops.erase(longest);
    return taken;
  }

  // A tile also needs a register for each column of the right factor, and one for the left.
  int most_lines(int columns) const { return (code_.registers() - 1) / columns - 1; }
  int most_columns(int64_t lines) const { return static_cast<int>((code_.registers() - 1) / (lines + 1)); }
  int best_columns() const { return std::clamp(most_columns(line_.turns) / 2 * 2, code_.lanes / 4, kMostColumns); }

  Xbyak::RegExp address_of(int operand, const Tile& tile, int line, int column) const {
    const int64_t way = line * line_.strides[operand] + column / tile.group.vectors * position_.strides[operand];
    return code_.at(nest_, nest_.operands[operand], column % tile.group.vectors, way);
  }
  int lanes_of(const Tile& tile, int column) const { return code_.lanes_of(tile.group, column % tile.group.vectors); }

  Register sum_at(const Tile& tile, int line, int column) const { return code_.vector(line * tile.columns() + column); }
  Register spare(int index) const { return code_.vector(code_.registers() - 1 - index); }

  void for_each_sum(const Tile& tile, const auto& use) const {
    for (int line = 0; line < tile.lines; ++line) {
      for (int column = 0; column < tile.columns(); ++column) use(sum_at(tile, line, column), line, column);
    }
  }

  void write_tile(const Tile& tile) {
    for_each_sum(tile, [&](const Register& sum, int line, int column) {
      if (nest_.operands.size() <= addend) return code_.vxorps(sum, sum, sum);
      const Xbyak::RegExp term = address_of(addend, tile, line, column);
      nest_.operands[addend].kind == Access::Kind::broadcast ? code_.vbroadcastss(sum, code_.ptr[term])
                                                             : code_.load(sum, term, lanes_of(tile, column));
    });
    code_.repeat(depths_, [&] { write_depth(tile); });
    for_each_sum(tile, [&](const Register& sum, int line, int column) {
      const Xbyak::RegExp home = address_of(result, tile, line, column);
      if (nest_.adds) {
        code_.load(spare(0), home, lanes_of(tile, column));
        code_.vaddps(sum, sum, spare(0));
      }
      code_.store(home, sum, lanes_of(tile, column));
    });
  }

  void write_depth(const Tile& tile) {
    constexpr int kEnoughForTurn = 48;  // multiply-adds, beside which the loop's own instructions cost nothing
    constexpr int kShortDepth = 8;
    const int sums = tile.lines * tile.columns();
    const int64_t unrolled = depth_.turns <= kShortDepth ? depth_.turns : std::min(kShortDepth, kEnoughForTurn / sums);
    const auto write_terms = [&](int64_t first, int64_t end) {
      for (int64_t k = first; k < end; ++k) code_.after(k, depth_, [&] { write_term(tile); });
    };
    code_.repeat(depth_.by(unrolled, depth_.turns / unrolled), [&] { write_terms(0, unrolled); });
    write_terms(depth_.turns / unrolled * unrolled, depth_.turns);
  }

  void write_term(const Tile& tile) {
    for (int column = 0; column < tile.columns(); ++column)
      code_.load(spare(1 + column), address_of(right, tile, 0, column), lanes_of(tile, column));
    for (int line = 0; line < tile.lines; ++line) {
      const Xbyak::RegExp factor = address_of(left, tile, line, 0);
      if (tile.columns() == 1 && code_.has_avx512()) {
        code_.vfmadd231ps(sum_at(tile, line, 0), spare(1), code_.ptr_b[factor]);
        continue;
      }
      code_.vbroadcastss(spare(0), code_.ptr[factor]);
      for (int column = 0; column < tile.columns(); ++column)
        code_.vfmadd231ps(sum_at(tile, line, column), spare(1 + column), spare(0));
    }
  }

  Assembler& code_;
  const Nest& nest_;
  // A tile lies along these three.
  Loop line_;      ///< along which the right factor stays
  Loop position_;  ///< along which the left one does
  Loop depth_;
  // The other loops of each kind. Groups are all along which the left factor moves with the result.
  std::vector<Loop> groups_, positions_, depths_;
};

}  // namespace

void write_product(Assembler& code, const Nest& nest) { ProductWriter(code, nest).write(); }

}  // namespace manyfit::cpu::generated
