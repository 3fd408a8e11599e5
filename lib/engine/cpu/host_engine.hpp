#pragma once

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/core/parallel.hpp"
#include "lib/engine/host_vectors.hpp"

namespace manyfit::cpu {

/// What the CPU engines have in common: the members' vectors in main memory.
template <class T>
class HostEngine : public Engine {
 public:
  using Engine::Engine;

  bool borrows() const override { return std::is_same_v<T, float> && spec().lent; }

  void keep_best(Slots slots) override {
    parallel_for(slots.size(), [&](size_t i, int /*worker*/) {
      std::copy_n(vector(judged(), slots[i]), network().parameters(), vector(Part::best_weights, slots[i]));
    });
  }

  void read(Part part, size_t first_slot, std::span<float> values) override {
    const size_t length = network().parameters();
    for (size_t i = 0; i < values.size() / length; ++i) {
      std::copy_n(vector(part, first_slot + i), length, &values[i * length]);
    }
  }

  void write(Part part, size_t first_slot, std::span<const float> values) override {
    const size_t length = network().parameters();
    for (size_t i = 0; i < values.size() / length; ++i) {
      std::copy_n(&values[i * length], length, vector(part, first_slot + i));
    }
  }

 protected:
  /// One for each thread of a call, made by that thread when it first asks, and so in its own part of the heap.
  class Workspaces {
   public:
    Workspaces(size_t tasks, size_t size) : all_(std::min<size_t>(thread_count(), tasks)), size_(size) {
      constexpr double kWorthAsking = 1 << 28;
      const double bytes = static_cast<double>(all_.size() * sizeof(T)) * static_cast<double>(size);
      if (bytes > kWorthAsking && bytes > static_cast<double>(available_memory())) {
        refuse("This network needs {} to work in, and {} is free. Use fewer rows at once, or smaller tensors.",
               format_bytes(bytes), format_bytes(static_cast<double>(available_memory())));
      }
    }

    T* of(int worker) {
      if (all_[worker].size() < size_) {
        all_[worker] = Buffer<T>::uninitialized(size_);
        ask_for_huge_pages(all_[worker].data(), size_ * sizeof(T));
      }
      return all_[worker].data();
    }

   private:
    std::vector<Buffer<T>> all_;
    size_t size_;
  };

  T* vector(Part part, size_t slot) {
    if constexpr (std::is_same_v<T, float>) {
      if (spec().lent) return spec().lent(part, slot);
    }
    return vectors_.of(part, slot);
  }

 private:
  HostVectors<T> vectors_{size(), network().parameters()};
};

}  // namespace manyfit::cpu
