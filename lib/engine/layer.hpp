#pragma once

#include <cstddef>

#include "lib/math/choices.hpp"
#include "lib/math/layers.hpp"

namespace manyfit {

/// Each engine has its own code for `dense`. The others are in lib/math/layers.hpp.
enum class LayerKind : uint8_t { dense, scale, norm, periodic, lookup };
inline Names names_of(LayerKind /*tag*/) { return kNames<"dense", "scale", "norm", "periodic", "lookup">; }

/// One entry of a network's list: a map, then an activation, then dropout.
struct Layer {
  LayerKind kind = LayerKind::dense;
  int outputs = 0;  ///< chosen for a dense layer; for the others it follows
  Activation activation = Activation::identity;
  bool drops = false;  ///< whether the member's dropout rate applies to the outputs

  int embedded = 0;  ///< periodic: the first inputs that it embeds; lookup: the last
  int width = 0;     ///< periodic: waves for each of them; lookup: numbers in an entry
  int entries = 0;   ///< lookup
  float gain = 1;    ///< scale
  /// If it ends a residual block: the block's layers, itself included. The block's inputs are added to its outputs.
  int closes = 0;

  // The network fills in the rest.
  int inputs = 0;
  int opens = 0;  ///< likewise, if it begins one

  // Where its parameters lie among a member's.
  size_t weight = 0;  ///< the first; dense: [outputs, inputs]
  size_t bias = 0;    ///< dense: [outputs]
  size_t end = 0;

  bool operator==(const Layer&) const = default;
};

/// Calls `use` with the formula of a layer that is not dense. `weights` are all of a member's.
template <class P, class Use>
MANYFIT_INLINE void with_formula(const Layer& layer, const P* weights, Use&& use) {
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
