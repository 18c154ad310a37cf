// For rows that are only a share of a batch, of which other processes have the rest.
//
// Dropout's mask follows the rows' positions, and batch norm's statistics come from all of them.
// Within a ShareScope both give a row what it would get in the whole batch, however that is
// divided.
#pragma once

#include <nearhop/graph/features.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace nearhop {

/// Numbers are int64 vectors on the CPU. Whatever is left out is numbered by its position.
struct Share {
  /// Each row's number in the whole. A result with fewer rows, as a block's is, has the first.
  Tensor rows{};
  /// The same for the rows that pooling leaves.
  Tensor graphs{};
  /// For each edge of a graph that passes messages, in CSR order.
  std::function<Tensor(const Graph&)> edges{};
  /// For each entry of sparse features, given their pattern.
  std::function<Tensor(const Graph&)> entries{};
  /// Replaces the values by their sums over all shares, whose processes must all call it in turn.
  std::function<void(std::span<double>)> sum{};
};

/// While it lives, what this thread computes is that share. A backward pass needs no scope.
class ShareScope {
 public:
  explicit ShareScope(Share share);
  ShareScope(const ShareScope&) = delete;
  ShareScope& operator=(const ShareScope&) = delete;
  ~ShareScope();

 private:
  Share share_;
  const Share* outer_;
};

/// Empty outside any scope.
const Share& current_share();

/// The total of `rows` over all shares.
std::int64_t rows_in_whole(std::int64_t rows);

/// dropout(), of a value for each edge in CSR order, and of dense or sparse features.
Tensor edge_dropout(const Graph& graph, Tensor values, double probability);
Features feature_dropout(const Features& x, double probability);

/// An op for what passes between shares. `change` gets the values of some short vectors, end to end
/// and on the host. The results are the first `count` vectors as it leaves them, with no gradient.
/// `name` must be a literal.
std::vector<Tensor> change_on_host(std::string_view name, std::vector<Tensor> vectors, int count,
                                   std::function<void(std::span<double>)> change);

}  // namespace nearhop
