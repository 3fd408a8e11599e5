// The interpreter: it takes one member's batch through a program, an instruction at a time.
#pragma once

#include "lib/engine/cpu/fused/layers/layer_runner.hpp"
#include "lib/engine/cpu/fused/open/taping.hpp"
#include "lib/engine/cpu/fused/row_reader.hpp"
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Where things lie in the workspace after the program's own buffers, in floats.
struct Layout {
  size_t places;
  size_t transposed;
  size_t parts;
  size_t part_size = 0;
  size_t tensor_scratch;
  size_t own_gradient;  ///< Space::gradient
  size_t gradient;      ///< of all parameters
  size_t size;

  MANYFIT_INLINE explicit Layout(const Assignment& work) {
    const Code& code = *work.code;
    size_t transposed_size = 0;
    for (int l = 0; l < work.depth; ++l) {
      const LayerKernel& layer = work.layers[l];
      const bool dense = layer.kind == LayerKind::dense;
      transposed_size = larger(transposed_size, dense ? Dense::transposed_size(layer, static_cast<int>(code.capacity))
                                                      : ByLanes::scratch_size(layer));
      part_size = larger(part_size, dense ? Dense::part_size(layer) : 0);
    }
    places = code.workspace;
    transposed = places + code.capacity;
    parts = transposed + transposed_size;
    tensor_scratch = parts + part_size * work.threads;
    own_gradient = tensor_scratch + (work.is_chain ? kMapScratch : kTensorScratch);
    gradient = own_gradient + (code.gradients + kLanes - 1) / kLanes * kLanes;
    size = gradient + work.parameters + kLanes;  // a product may read a vector past its operands
  }
};

/// The matrices of a batch that the caller supplies.
struct Ports {
  Numbers x{};
  Numbers y{};
  const float* output_gradient = nullptr;
  float* output = nullptr;
  float* input_gradient = nullptr;
};

class Pass {
 public:
  /// `places` are those of the rows in their batch, if they are not neighbours there.
  MANYFIT_INLINE explicit Pass(const Assignment& work, const uint32_t* places = nullptr)
      : work_(work), code_(*work.code), layout_(work), given_places_(code_.drawn_rows > 0 ? nullptr : places) {
    for (int l = 0; l < work.depth; ++l) draws_ |= work.layers[l].drops;
    draws_ |= !work.is_chain;
  }

  /// With room for a whole gradient.
  MANYFIT_INLINE Assignment work() const {
    Assignment with_room = work_;
    with_room.gradient = work_.workspace + layout_.gradient;
    return with_room;
  }

  /// Whether each parameter gets its gradient from such a batch exactly once.
  MANYFIT_INLINE bool takes_at_once(uint32_t rows) const {
    return (rows <= code_.chunk || work_.depth == 0) && !code_.skips_layers;
  }

  /// Runs the program on a batch of the dataset, and returns the sum of its rows' losses. `sink` gets `scale` times the
  /// gradient of that sum, if the program has one.
  MANYFIT_INLINE double learn(RowReader& reader, Batch batch, float scale, const GradientSink& sink) {
    scale_ = scale;
    if (code_.drawn_rows > 0) return run({}, batch.size, {0, static_cast<size_t>(code_.drawn_rows)}, sink);
    reader_ = &reader;
    first_place_ = batch.first;
    return run({work_.data.x, work_.data.y_numbers()}, batch.size, {0, batch.size}, sink);
  }

  /// Runs it on some of a batch's rows, which must be all unless it gives only outputs.
  [[gnu::noinline]] double run(const Ports& ports, size_t batch_rows, RowRange rows, const GradientSink& sink) {
    float* workspace = work_.workspace;
    const Member& member = *work_.member;
    const float facts[]{static_cast<float>(batch_rows), static_cast<float>(member.step),
                        static_cast<float>(member.dropout_at(member.step)), scale_};
    float* buffers = work_.tape.in_place != nullptr ? work_.tape.in_place : workspace;
    __builtin_memcpy(buffers, facts, sizeof(facts));
    auto* places = reinterpret_cast<uint32_t*>(workspace + layout_.places);
    Frame frame{
        .code = code_,
        .spaces = {buffers, work_.weights, workspace + layout_.own_gradient, const_cast<float*>(code_.constants)},
        .weights_end = work_.weights + work_.length,
        .scratch = workspace + layout_.tensor_scratch,
        .member = member,
        .places = places};
    loss_ = 0;
    const auto run_stretch = [&](size_t begin, size_t end) __attribute__((always_inline)) {
      if (begin < end) run_instructions(begin, end, frame, ports, sink);
    };

    frame.rows = static_cast<int>(smaller<size_t>(rows.count, code_.chunk));
    run_stretch(0, code_.chunk_begin);
    for (size_t done = 0; done < rows.count; done += frame.rows) {
      first_row_ = rows.first + done;
      frame.rows = static_cast<int>(smaller<size_t>(rows.count - done, code_.chunk));
      frame.continues = done > 0;
      if (draws_) find_places(places, frame.rows);
      if (reader_ != nullptr) {
        reader_->at(first_place_ + first_row_, smaller(frame.rows, kChunk));
        reader_->prefetch(first_place_ + first_row_ + frame.rows, frame.rows);
      }
      const Taping& tape = work_.tape;
      if (tape.count > 0 && !tape.writes) exchange_with_tape(tape, first_row_ / code_.chunk, frame);
      run_stretch(code_.chunk_begin, code_.chunk_end);
      if (tape.writes) exchange_with_tape(tape, first_row_ / code_.chunk, frame);
    }
    run_stretch(code_.chunk_end, code_.end);
    if (code_.gradients > 0) sink.take(code_.first_gradient, workspace + layout_.own_gradient, code_.gradients);
    return loss_;
  }

 private:
  using Instruction = program::Instruction;
  using Kernel = program::Kernel;
  using Port = program::Port;

  MANYFIT_INLINE void find_places(uint32_t* places, int rows) const {
    for (int i = 0; i < ceil_div(rows, kPanel) * kPanel; ++i) places[i] = first_row_ + i;
    if (given_places_ != nullptr) __builtin_memcpy(places, given_places_ + first_row_, rows * sizeof(uint32_t));
  }

  MANYFIT_INLINE void run_instructions(size_t begin, size_t end, const Frame& frame, const Ports& ports,
                                       const GradientSink& sink) {
    const Routine* routines =
        code_.routines != nullptr ? routines_for_chunk(code_.routines, frame.rows, frame.continues) : nullptr;
    int64_t time = work_.nanoseconds != nullptr ? nanoseconds_now() : 0;
    for (size_t index = begin; index < end; ++index) {
      if (code_.excerpt != nullptr && code_.excerpt[index] == 0) continue;
      if (routines != nullptr && routines[index] != nullptr) {
        routines[index](frame.spaces, frame.scratch);
      } else {
        execute(code_.instructions[index], frame, ports, sink);
      }
      if (work_.nanoseconds == nullptr) continue;
      const int64_t start = time;
      time = nanoseconds_now();
      work_.nanoseconds[index] += time - start;
    }
  }

  [[gnu::noinline]] void execute(const Instruction& instruction, const Frame& frame, const Ports& ports,
                                 const GradientSink& sink) {
    const LayerRunner layers{
        work_,
        frame,
        instruction,
        {work_.workspace + layout_.transposed, work_.workspace + layout_.parts, layout_.part_size}};
    switch (instruction.kernel) {
      case Kernel::load: return load(instruction, frame, ports);
      case Kernel::store: return store(instruction, frame, ports);
      case Kernel::layer: return layers.forward();
      case Kernel::layer_back: return layers.backward(sink);
      case Kernel::loss: loss_ += layers.loss(scale_); return;
      case Kernel::report:
        (instruction.column == 0 ? loss_ : work_.records[instruction.column - 1]) += sum_of_all(frame, instruction);
        return;
      default: return run_tensor_kernel(frame, instruction);
    }
  }

  void load(const Instruction& instruction, const Frame& frame, const Ports& ports) const {
    const program::Operand& result = frame.operand(instruction, 0);
    const bool in_lanes = result.space == program::Space::lanes;
    const auto width = static_cast<int>(in_lanes ? result.lines : result.strides[0]);
    const Port port = instruction.port;
    const Numbers matrix = port == Port::x ? ports.x : port == Port::y ? ports.y : ports.output_gradient;
    const size_t pitch = port == Port::x ? work_.inputs : port == Port::y ? work_.data.y_columns : work_.outputs;
    const Rescale* by = reader_ != nullptr ? work_.member->rescale : nullptr;
    if (by != nullptr) by += (port == Port::y ? work_.inputs : 0) + instruction.column;
    const Panels all = frame.buffer(instruction, 0);
    for (int done = 0; done < frame.rows; done += kChunk) {
      const int rows = smaller(frame.rows - done, kChunk);
      const Numbers from = reader_ != nullptr ? matrix : matrix + (first_row_ + done) * pitch;
      const uint32_t* numbers =
          reader_ != nullptr ? reader_->at(first_place_ + first_row_ + done, rows) : kInOrder.rows;
      const Selection source{from, pitch, numbers, static_cast<int>(instruction.column), width};
      if (!in_lanes) {
        copy_rows(source, rows, by, all.data + static_cast<size_t>(done) * width);
        continue;
      }
      parallel_for(work_.threads, size_t{16} * width * rows, ceil_div(rows, kPanel),
                   [&](int first, int last, int /*part*/) {
                     gather_numbers(source, first * kPanel, smaller(last * kPanel, rows),
                                    {all.panel(done / kPanel), all.stride});
                   });
    }
    if (in_lanes && by != nullptr) rescale(all, width, frame.rows, by);
  }

  static void copy_rows(const Selection& from, int rows, const Rescale* by, float* to) {
    for (int row = 0; row < rows; ++row, to += from.width) {
      from.read(row, 0, from.width, to);
      for (int i = 0; by != nullptr && i < from.width; ++i) to[i] = to[i] * by[i].scale + by[i].shift;
    }
  }

  void store(const Instruction& instruction, const Frame& frame, const Ports& ports) const {
    const program::Operand& own = frame.operand(instruction, 0);
    const auto width = static_cast<int>(program::Loops(instruction, 1).turns());
    float* rows = (instruction.port == Port::output ? ports.output : ports.input_gradient) + first_row_ * width;
    if (own.space == program::Space::lanes) return scatter(frame.buffer(instruction, 0), frame.rows, width, rows);
    __builtin_memcpy(rows, frame.flat(own), sizeof(float) * frame.rows * width);
  }

  const Assignment& work_;
  const Code& code_;
  Layout layout_;
  const uint32_t* given_places_;
  bool draws_ = false;  ///< whether anything asks for the rows' places

  RowReader* reader_ = nullptr;  ///< none for the caller's rows
  uint32_t first_place_ = 0;     ///< of the batch, in the reader
  float scale_ = 0;
  size_t first_row_ = 0;  ///< of the chunk, in its batch
  double loss_ = 0;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
