#pragma once

#include <memory>
#include <utility>

#include "lib/core/memory.hpp"
#include "lib/engine/cpu/fused/open/halves.hpp"
#include "lib/engine/engine.hpp"

namespace manyfit::cpu {

/// The memory of an engine's earlier tapes, for its later ones. Fresh pages would cost more than the tape saves.
class SpareTapes;
std::shared_ptr<SpareTapes> make_spare_tapes();

/// For each member: any copy of its weights, and then the kept buffers of each chunk. Where those are most of the
/// buffers of a single chunk, both halves work on the tape itself, and so the way back uses it up.
class FusedTape final : public Tape {
 public:
  /// Null if there is nothing to keep, or if the process's tapes would take more than a third of the memory for them.
  static std::shared_ptr<FusedTape> make(std::shared_ptr<const Halves> halves, size_t members, size_t rows,
                                         size_t weights, std::shared_ptr<SpareTapes> spares);

  FusedTape(std::shared_ptr<const Halves> halves, size_t rows, size_t weights, std::shared_ptr<SpareTapes> spares);
  ~FusedTape() override;

  const std::shared_ptr<const Halves>& halves() const { return halves_; }
  /// Whether it serves a way back on so many rows, which must then follow.
  bool claim(size_t rows) const { return rows == rows_ && !(is_in_place_ && std::exchange(is_spent_, true)); }
  /// Null unless it has them.
  float* weights_of(size_t member) const { return weights_ > 0 ? values_.data() + member * member_size_ : nullptr; }
  Taping taping_of(size_t member, bool writes) const;

 private:
  std::shared_ptr<const Halves> halves_;
  std::shared_ptr<SpareTapes> spares_;
  size_t rows_;
  bool is_in_place_;
  mutable bool is_spent_ = false;
  // In floats.
  size_t weights_;
  size_t chunk_size_ = 0;
  size_t member_size_;
  Buffer<float> values_;
};

}  // namespace manyfit::cpu
