#pragma once

#include <cstddef>

#include "lib/math/choices.hpp"
#include "lib/math/layers.hpp"

namespace manyfit {

/// The fused engines each have their own code for `dense`. The others are in lib/math/layers.hpp.
enum class LayerKind : uint8_t { dense, scale, norm, periodic, lookup };
inline Names names_of(LayerKind /*tag*/) { return kNames<"dense", "scale", "norm", "periodic", "lookup">; }

/// Nodes of a graph that run as one hand-written kernel: a map of [rows, inputs], then an activation, then dropout.
/// Nothing else reads its parameters, so it can update them as soon as it has their gradient.
struct LayerKernel {
  LayerKind kind = LayerKind::dense;
  Activation activation = Activation::identity;
  bool drops = false;   ///< whether the member's dropout rate applies to the outputs
  uint32_t stream = 0;  ///< of that dropout
  int inputs = 0;
  int outputs = 0;

  int embedded = 0;  ///< periodic: the first inputs that it embeds; lookup: the last
  int width = 0;     ///< periodic: waves for each of them; lookup: numbers in an entry
  int entries = 0;   ///< lookup
  float gain = 1;    ///< scale

  // Where its parameters lie among a member's.
  size_t weight = 0;  ///< the first; dense: [outputs, inputs]
  size_t bias = 0;    ///< dense: [outputs]
  size_t end = 0;

  MANYFIT_INLINE bool is_linear() const { return activation == Activation::identity && !drops; }
};

/// Calls `use` with the formula of a layer that is not dense. `weights` are all of a member's.
template <class P, class Use>
MANYFIT_INLINE void with_formula(const LayerKernel& layer, const P* weights, Use&& use) {
  const P* own = weights + layer.weight;
  switch (layer.kind) {
    case LayerKind::scale: return use(layers::Scale<P>{own, layer.inputs, layer.gain});
    case LayerKind::norm: return use(layers::Norm{layer.inputs});
    case LayerKind::periodic: return use(layers::Periodic<P>{own, layer.inputs, layer.embedded, layer.width});
    case LayerKind::lookup:
      return use(layers::Lookup<P>{own, layer.inputs - layer.embedded, layer.embedded, layer.entries, layer.width});
    case LayerKind::dense: return;
  }
}

/// Whether a formula's gradient is scattered, and not summed unit by unit.
template <class Formula>
inline constexpr bool kScatters = false;
template <class P>
inline constexpr bool kScatters<layers::Lookup<P>> = true;

}  // namespace manyfit
