// A network as users write it, such as "conv(16,3) relu maxpool(2) flatten". docs/networks.md has the words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/graph.hpp>

#include "lib/nn/text/syntax.hpp"

namespace manyfit {

struct LayerSummary {
  std::string text;    ///< "conv(16,3)". The last is "output". A "residual" is followed by the layers in it.
  graph::Shape shape;  ///< of its output, for one row
  int64_t parameters;  ///< its own trained numbers, so none for a "residual"
  int depth;           ///< how many residuals it is in
};

class NetworkText {
 public:
  struct Built {
    /// From the real input "x", [rows, a row's values], to [rows, outputs]. It has no loss, and does not read the
    /// member's `dropout`. Its last layer is dense, with the parameters "output.weight" and "output.bias".
    graph::Graph graph;
    std::vector<LayerSummary> layers;
  };

  /// Refuses a mistake, with its place.
  explicit NetworkText(std::string_view text);

  /// The same for all spellings of one network.
  std::string canonical() const;
  /// The inputs are token ids below this count. It is 0 unless the first layer is `embed`.
  int64_t tokens() const;
  /// Whether a row's channels are its first axis, as before a convolution, rather than its last.
  bool has_channels_first() const;
  /// Whether some layer runs along the positions, so that it matters which axes those are.
  bool follows_positions() const;
  bool begins_with_transpose() const;
  bool has_batch_norm() const;

  /// Refuses a layer that does not fit what it gets.
  Built build(const graph::Shape& row_shape, int outputs) const;

 private:
  text::Layers layers_;
};

}  // namespace manyfit
