// Runs a flat program's instructions in plain loops, in any precision.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <tuple>

#include <Eigen/Core>

#include "lib/engine/member.hpp"
#include "lib/program/program.hpp"

namespace manyfit::cpu {

/// One member's batch.
struct FlatBatch {
  /// Of each Port, with the width of its rows. Only the last two are written to.
  struct Matrix {
    Numbers numbers{};
    size_t width = 0;
  };

  size_t rows;
  std::array<Matrix, program::kPorts> ports{};
  /// For a batch of the dataset, the number of each row there. It is then scaled as the member says.
  std::function<uint32_t(uint32_t)> row_at{};
  Rows places{};  ///< of its rows in the whole batch
  double loss_scale = 0;
  double* records = nullptr;
};

template <class T>
class FlatMachine {
 public:
  /// For the temporaries of a map.
  static constexpr int64_t kBlock = 256;
  static size_t workspace_size(const Program& program) {
    return program.workspace + program.gradients + program::kPlainMap.temporaries * kBlock;
  }

  FlatMachine(const Program& program, const Member& member, T* weights, T* workspace)
      : program_(program),
        member_(member),
        spaces_{workspace, weights, workspace + program.workspace, const_cast<T*>(constants_of(program))} {}

  /// Returns the sum of the rows' losses, and adds to `gradient`, if the program has those.
  double run(const FlatBatch& batch, T* gradient) {
    batch_ = &batch;
    std::ranges::copy(std::array{static_cast<T>(batch.rows), static_cast<T>(member_.step),
                                 static_cast<T>(member_.dropout_at(member_.step)), static_cast<T>(batch.loss_scale)},
                      spaces_[0]);
    execute(program_.before());
    for (first_row_ = 0; first_row_ < batch.rows; first_row_ += rows_) {
      rows_ = static_cast<int64_t>(std::min<size_t>(batch.rows - first_row_, program_.chunk));
      execute(program_.for_each_chunk());
    }
    execute(program_.after());
    const T* own = spaces_[static_cast<size_t>(program::Space::gradient)];
    std::transform(own, own + program_.gradients, gradient, gradient, std::plus());
    return loss_;
  }

 private:
  using Instruction = program::Instruction;
  using Kernel = program::Kernel;
  using Loops = program::Loops;
  using Position = program::Position;

  /// An operand along the loop that has been taken out of the nest.
  struct Line {
    T* first;
    int64_t stride;

    T& operator[](int64_t i) const { return first[i * stride]; }
  };

  static const T* constants_of(const Program& program) {
    return std::get<const T*>(std::tuple(program.constants.data(), program.float_constants.data()));
  }

  const int64_t* strides(int operand) const { return program_.operands[at_->first_operand + operand].strides; }
  T* first(int operand) const {
    const program::Operand& own = program_.operands[at_->first_operand + operand];
    return spaces_[static_cast<size_t>(own.space)] + own.offset;
  }
  Line line(int operand, const Position& at, int axis) const {
    return {first(operand) + at.offset(strides(operand)), program::stride_along(strides(operand), axis)};
  }
  bool continues() const { return at_->adds_to_result(first_row_ > 0); }

  /// Calls `work(position, axis, length)` for each run of a long inner loop.
  void for_each_line(const auto& work) const {
    constexpr int64_t kLongEnough = 16;
    Loops loops(*at_, rows_);
    int inner = loops.rank - 1;
    for (int axis = inner - 1; axis >= 0 && loops.extents[inner] < kLongEnough; --axis)
      inner = loops.extents[axis] > loops.extents[inner] ? axis : inner;
    const int64_t length = loops.take(inner);
    for (Position at(loops); at; ++at) work(at, inner, length);
  }

  void execute(std::span<const Instruction> instructions) {
    for (const Instruction& instruction : instructions) {
      at_ = &instruction;
      switch (instruction.kernel) {
        case Kernel::load:
        case Kernel::store: move_rows(); break;
        case Kernel::report: report(); break;
        case Kernel::arange:
        case Kernel::random: fill_by_place(); break;
        case Kernel::reduce:
          instruction.function == Function::add ? reduce<functions::Add>(0)
                                                : reduce<functions::Maximum>(-std::numeric_limits<double>::infinity());
          break;
        case Kernel::product: multiply(); break;
        case Kernel::gather:
        case Kernel::scatter: index(); break;
        default: map();
      }
    }
  }

  void move_rows() const {
    const int64_t width = Loops(*at_, 1).turns();
    const auto [matrix, pitch] = batch_->ports[static_cast<size_t>(at_->port)];
    const Rescale* rescale = batch_->row_at ? member_.rescale : nullptr;
    if (rescale != nullptr) rescale += at_->column + (at_->port == program::Port::y ? batch_->ports[0].width : 0);
    T* own = first(0);
    for (size_t row = first_row_; row < first_row_ + rows_; ++row, own += width) {
      const size_t start = (batch_->row_at ? batch_->row_at(row) : row) * pitch;
      if (at_->kernel == Kernel::load) {
        matrix.read(start, at_->column, width, own);
      } else {
        std::copy_n(own, width, const_cast<float*>(matrix.floats) + start + at_->column);
      }
      for (int64_t i = 0; rescale != nullptr && i < width; ++i)
        own[i] = own[i] * T{rescale[i].scale} + T{rescale[i].shift};
    }
  }

  void report() {
    const Loops loops(*at_, rows_);
    double& sum = at_->column == 0 ? loss_ : batch_->records[at_->column - 1];
    for (Position at(loops); at; ++at) sum += line(0, at, -1)[0];
  }

  void fill_by_place() const {
    const StepDraws draws(member_.random, member_.step, at_->stream);
    const auto width = static_cast<uint32_t>(Loops(*at_, 1).turns());
    const bool has_rows = at_->has_one_row_loop();
    T* values = first(0);
    for (int64_t row = 0; row < (has_rows ? rows_ : 1); ++row) {
      uint32_t place = has_rows ? batch_->places[first_row_ + row] * width : 0;
      for (uint32_t i = 0; i < width; ++i, ++place)
        *values++ = at_->kernel == Kernel::random ? draws.uniform(place) : static_cast<T>(place);
    }
  }

  void map() const {
    T* temporaries = spaces_[0] + program_.workspace + program_.gradients;
    for_each_line([&](const Position& at, int axis, int64_t length) {
      for (int64_t done = 0; done < length; done += kBlock) {
        const auto slot = [&](int index) {
          if (index >= at_->operands) return Line{temporaries + (index - at_->operands) * kBlock, 1};
          const Line whole = line(index, at, axis);
          return Line{&whole[done], whole.stride};
        };
        for (const program::Step& step : std::span(program_.steps).subspan(at_->first_step, at_->steps)) {
          with_function(step.function,
                        [count = std::min(kBlock, length - done), y = slot(step.result), a = slot(step.operands[0]),
                         b = slot(step.operands[1]), c = slot(step.operands[2])](auto formula) {
                          for (int64_t i = 0; i < count; ++i) y[i] = functions::value_of(formula, a[i], b[i], c[i]);
                        });
        }
      }
    });
  }

  /// In double, since a float stops growing after 2^24 equal terms.
  template <class Combine>
  void reduce(double nothing) const {
    Loops kept(*at_, rows_);
    Loops reduced = kept.take_reduced(strides(0));
    const auto inner = static_cast<int>(std::ranges::max_element(reduced.extents) - reduced.extents);
    const int64_t length = reduced.take(reduced.rank > 0 ? inner : -1);
    for (Position out(kept); out; ++out) {
      T& y = line(0, out, -1)[0];
      double total = continues() ? y : nothing;
      for (Position in(reduced); in; ++in) {
        const Line x{line(1, out, -1).first + in.offset(strides(1)), strides(1)[inner]};
        for (int64_t i = 0; i < length; ++i) total = Combine::value(total, double{x[i]});
      }
      y = static_cast<T>(total);
    }
  }

  void index() const {
    const int64_t entries = at_->entries == program::kChunkRows ? rows_ : at_->entries;
    const bool gathers = at_->kernel == Kernel::gather;
    for_each_line([&](const Position& at, int axis, int64_t length) {
      const Line table = line(gathers ? 1 : 0, at, axis);
      const Line values = line(gathers ? 0 : 1, at, axis);
      const Line indices = line(2, at, axis);
      for (int64_t i = 0; i < length; ++i) {
        T& entry = (&table[i])[entry_of(indices[i], entries) * at_->entry_stride];
        gathers ? values[i] = entry : entry += values[i];
      }
    });
  }

  void multiply() const {
    using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
    Loops kept(*at_, rows_);
    const int64_t m = kept.take(at_->m);
    const int64_t n = kept.take(at_->n);
    const int64_t k = kept.take(at_->k);
    const Loops reduced = kept.take_reduced(strides(0));
    Matrix a(m, k);
    Matrix b(k, n);
    Matrix sum(m, n);
    for (Position out(kept); out; ++out) {
      const auto matrix = [&](int operand, int64_t offset, const Matrix& like, int down, int across) {
        const int64_t* own = strides(operand);
        return Eigen::Map<Matrix, 0, Stride>(
            first(operand) + out.offset(own) + offset, like.rows(), like.cols(),
            Stride(program::stride_along(own, down), program::stride_along(own, across)));
      };
      auto y = matrix(0, 0, sum, at_->m, at_->n);
      continues() ? void(sum = y) : void(sum.setZero());
      for (Position in(reduced); in; ++in) {
        a = matrix(1, in.offset(strides(1)), a, at_->m, at_->k);
        b = matrix(2, in.offset(strides(2)), b, at_->k, at_->n);
        sum.noalias() += a * b;
      }
      y = sum;
    }
  }

  const Program& program_;
  const Member& member_;
  std::array<T*, program::kFlatSpaces> spaces_;
  const FlatBatch* batch_ = nullptr;
  const Instruction* at_ = nullptr;
  size_t first_row_ = 0;
  int64_t rows_ = 0;  ///< of the chunk
  double loss_ = 0;
};

}  // namespace manyfit::cpu
