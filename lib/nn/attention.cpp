// Scaled dot-product attention (Vaswani et al. 2017).
#include <cmath>

#include "lib/graph/node.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph {

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& allowed) {
  explained("attention", {query, key, value}, [&] {
    using primitives::need;
    const Shape &q = query.shape(), &k = key.shape(), &v = value.shape();
    need(q.size() >= 2 && k.size() >= 2 && v.size() >= 2, "each needs axes of steps and of features");
    need(q.back() == k.back() && q.back() != kRows, "queries and keys need the same features");
    need(k[k.size() - 2] == v[v.size() - 2], "keys and values need the same steps");
    return query;
  });
  const Tensor scaled = query * (1 / std::sqrt(static_cast<double>(query.shape().back())));
  const Tensor scores = matmul(scaled, transpose(key));
  if (is_plain(allowed) && Nodes::number_of(allowed) != 0) return matmul(softmax(scores), value);
  // Not minus infinity, which would give NaN to a query that sees no key.
  constexpr double kHidden = -1e30;
  const Tensor sees = cast(allowed, Type::boolean);
  return matmul(where(sees, softmax(where(sees, scores, kHidden)), 0), value);
}

}  // namespace manyfit::graph
