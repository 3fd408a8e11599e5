// The fused engine's passes forward and back, for a loop of the user's own.
#pragma once

#include <map>

#include "lib/core/parallel.hpp"
#include "lib/engine/cpu/fused/open/groups.hpp"
#include "lib/engine/cpu/fused/open/tape.hpp"
#include "lib/program/recognise.hpp"

namespace manyfit::cpu {

/// `Owner` is the engine, whose tasks and members it uses.
template <class Owner>
class OpenPasses {
 public:
  OpenPasses(Owner& engine, const Kernels& kernels) : engine_(engine), network_(engine.network()), kernels_(kernels) {}

  std::shared_ptr<Tape> forward(Slots slots, const OpenPass& pass, std::span<float> outputs) {
    const size_t rows = pass.inputs.rows;
    const std::shared_ptr<const Halves> halves = halves_for(slots, pass);
    const size_t length = length_of_lent(pass);
    // The way back would change a state that lies on the tape.
    const bool keeps =
        pass.wants_tape && pass.goal != Goal::forward && (length == 0 || network_.computation().updates.empty());
    const auto tape = keeps ? FusedTape::make(halves, slots.size(), rows, length, spare_tapes_) : nullptr;

    const Groups groups(slots.size(), cost_of_pass(rows));
    const size_t each = groups.count() < size_t{2} * thread_count() ? rows_of_piece(*halves->program, rows) : rows;
    const size_t pieces = (rows + each - 1) / each;
    const auto run_task = [&](size_t task, Assignment& work) {
      const RowRange piece{task % pieces * each, std::min(each, rows - task % pieces * each)};
      for (size_t i = groups.first(task / pieces); i < groups.end(task / pieces); ++i) {
        if (tape) work.tape = tape->taping_of(i, true);
        if (length > 0) {
          work.weights = tape && piece.first == 0 ? tape->weights_of(i) : engine_.own_room(work, length);
          network_.to_kernel_order(pass.weights, i, work.weights);
        }
        visit(work, slots[i], pass, engine_.reading_, [&] {
          kernels_.forward(work, engine_.rows_of(pass.inputs, i), rows, piece, &outputs[i * rows * network_.outputs()]);
        });
      }
    };
    engine_.run_tasks(groups.count() * pieces, halves->program, run_task, halves->forward, length);
    return tape;
  }

  /// If it `sums`, there is one gradient by the inputs for all slots.
  void backward(Slots slots, const OpenPass& pass, const FusedTape* tape, std::span<const float> output_gradient,
                const Gradients& gradients, bool sums) {
    const size_t rows = pass.inputs.rows;
    const std::shared_ptr<const Halves> halves = tape != nullptr ? tape->halves() : halves_for(slots, pass);
    const Halves::WayBack& way = tape != nullptr ? halves->from_tape : halves->from_inputs;
    const Groups groups(slots.size(), 2 * cost_of_pass(rows));
    const size_t width = gradients.by_inputs.empty() ? 0 : rows * network_.inputs();
    const auto later_sums = Buffer<float>::uninitialized(sums ? (groups.count() - 1) * width : 0);

    // A task's own room has a copy of lent weights, their gradient, and a member's term of the sum.
    const size_t term = 2 * length_of_lent(pass);
    const size_t room = term + (sums ? whole_lines(width) : 0);
    const bool lets_out = !gradients.by_weights.empty() && gives_once(*halves->program, rows);
    const auto run_task = [&](size_t group, Assignment& work) {
      std::vector<Outlet> outlets;
      float* own = engine_.own_room(work, room);
      float* sum = group == 0 || !sums ? gradients.by_inputs.data() : later_sums.data() + (group - 1) * width;
      for (size_t i = groups.first(group); i < groups.end(group); ++i) {
        float* by_inputs = !sums ? sum + i * width : i == groups.first(group) ? sum : own + term;
        if (lets_out) work.outlets = aim_outlets(outlets, gradients.by_weights, i);
        go_back(work, slots, i, pass, tape, gradients, own, [&] {
          kernels_.backward(work, engine_.rows_of(pass.inputs, i), rows,
                            &output_gradient[i * rows * network_.outputs()], by_inputs);
        });
        if (sums && by_inputs != sum) add_to(sum, by_inputs, width);
      }
    };
    engine_.run_tasks(groups.count(), halves->program, run_task, gradients.reach_weights() ? way.to_all : way.to_inputs,
                      room);
    for (size_t group = 1; sums && group < groups.count(); ++group)
      add_to(gradients.by_inputs.data(), later_sums.data() + (group - 1) * width, width);
  }

 private:
  static size_t whole_lines(size_t count) { return (count + program::kLine - 1) / program::kLine * program::kLine; }

  static void add_to(float* __restrict sums, const float* __restrict terms, size_t count) {
    for (size_t i = 0; i < count; ++i) sums[i] += terms[i];
  }

  /// In whole chunks, so that even one member fills the cores.
  static size_t rows_of_piece(const Program& program, size_t rows) {
    constexpr size_t kRows = 256;
    const auto chunk = static_cast<size_t>(program.chunk);
    return program.mixes_rows() ? rows : (kRows + chunk - 1) / chunk * chunk;
  }

  size_t length_of_lent(const OpenPass& pass) const {
    return pass.weights.empty() ? 0 : whole_lines(network_.parameters());
  }

  /// A value that is stored costs about as much as a vector of products, and few rows leave lanes empty.
  double cost_of_pass(size_t rows) const {
    return (network_.cost_of_row() + 16.0 * static_cast<double>(network_.units())) * static_cast<double>(rows + 16);
  }

  std::shared_ptr<const Halves> halves_for(Slots slots, const OpenPass& pass) {
    auto program = engine_.program_of(slots, pass);
    std::shared_ptr<const Halves>& known = halves_[pass.goal];
    if (!known || known->program != program) known = std::make_shared<const Halves>(std::move(program));
    return known;
  }

  /// Whether the kernels hand over each piece of the gradient exactly once, and as its variable has it.
  bool gives_once(const Program& program, size_t rows) const {
    return (std::cmp_less_equal(rows, program.chunk) || program.layers.empty()) && !program.skips_layers &&
           std::ranges::none_of(network_.recognised().homes, &graph::Home::transposed);
  }

  /// At one member's part of the arrays. A state has no gradient, and gets zeros here.
  const Outlet* aim_outlets(std::vector<Outlet>& outlets, ByVariable<float> arrays, size_t member) const {
    outlets.clear();
    for (size_t index = 0; const Network::Place& place : network_.places()) {
      const size_t home = network_.recognised().homes[index++].offset;
      if (place.holder != Network::Holder::member) continue;
      float* array = arrays[outlets.size()];
      outlets.push_back({home + place.size, array != nullptr ? array + member * place.size : nullptr});
      if (array != nullptr && home >= network_.trained()) std::fill_n(outlets.back().values, place.size, 0.0F);
    }
    std::ranges::sort(outlets, {}, &Outlet::end);
    return outlets.data();
  }

  /// With lent weights it `uses` none of the member's vectors.
  void visit(Assignment& work, size_t slot, const OpenPass& pass, const auto& uses, const auto& run) {
    if (pass.weights.empty()) return engine_.visit(work, slot, uses, run);
    engine_.aim(work, slot, {}, {});
    run();
  }

  /// Gives `run` one member's tape, weights and gradient.
  void go_back(Assignment& work, Slots slots, size_t i, const OpenPass& pass, const FusedTape* tape,
               const Gradients& gradients, float* room, const auto& run) {
    const size_t length = length_of_lent(pass);
    if (tape != nullptr) work.tape = tape->taping_of(i, false);
    if (length > 0) work.weights = tape != nullptr ? tape->weights_of(i) : room;
    if (length > 0 && tape == nullptr) network_.to_kernel_order(pass.weights, i, room);
    const bool collects = !gradients.by_weights.empty() && work.outlets == nullptr;
    if (collects) std::fill_n(work.gradient = room + length, length, 0.0F);
    visit(work, slots[i], pass, gradients.adds ? engine_.differentiating_ : engine_.reading_, run);
    if (collects) network_.from_kernel_order(work.gradient, gradients.by_weights, i);
  }

  Owner& engine_;
  const Network& network_;
  const Kernels& kernels_;
  std::map<Goal, std::shared_ptr<const Halves>> halves_;
  std::shared_ptr<SpareTapes> spare_tapes_ = make_spare_tapes();
};

}  // namespace manyfit::cpu
