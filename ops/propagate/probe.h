// Internal: checks, by trying it, that a message function can be run block by block and repeated.
#pragma once

#include <nearhop/engine/random.h>
#include <nearhop/ops/propagate/blocks.h>

#include <functional>

namespace nearhop {

/// Whether two runs gave the same values, to within that share of the largest in each column.
bool agree(const Tensor& a, const Tensor& b, double tolerance = 1e-3);

/// At most two numbers for each row, which any change to that row is likely to change.
class Fingerprints {
 public:
  Fingerprints() = default;
  /// For rows of that width and type.
  explicit Fingerprints(const Tensor& like);

  Tensor operator()(const Tensor& rows) const;

 private:
  static constexpr std::int64_t kCount = 2;

  Tensor directions_;
};

/// Takes the arguments for some number of edges, and the key for its random draws.
using MessagesOf = std::function<Tensor(const PerArgument&, std::int64_t count, RandomKey)>;

/// Throws if the messages of some edges change when the edges around them are swapped for others.
void require_edge_wise(const Graph& graph, const PerArgument& operands, RandomKey key,
                       const MessagesOf& messages_of);

}  // namespace nearhop
