// Hops and metapaths, as chains of products.
#include <nearhop/engine/check.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/transforms.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/multihop/multihop.h>
#include <nearhop/ops/spgemm/product.h>

namespace nearhop {
namespace {

Graph identity(std::int64_t num_nodes, Device device) {
  return Graph(std::make_shared<const Structure>(num_nodes,
                                                 counting({{num_nodes + 1}, DType::kInt64}, device),
                                                 counting({{num_nodes}, DType::kInt32}, device)));
}

Graph without_edges(std::int64_t num_nodes, Device device) {
  return Graph(std::make_shared<const Structure>(
      num_nodes, Tensor::zeros({{num_nodes + 1}, DType::kInt64}, device),
      Tensor::empty({{0}, DType::kInt32}, device)));
}

// The pairs that are at most some distance apart, itself included for each node.
class Reach {
 public:
  Reach(std::string_view where, const Graph& graph, std::int64_t hops,
        std::optional<std::int64_t> memory_limit)
      : where_(where), memory_limit_(memory_limit) {
    check_square(where, graph.structure());
    require(hops >= 0, where, "hops must not be negative, found {}", hops);
    step_ = with_one_loop_each(graph.unweighted());
  }

  Graph within(std::int64_t hops) const {
    if (hops == 0) return identity(step_.num_dst(), step_.device());
    // The first hop needs a product only to be held to a limit.
    Graph reached = memory_limit_ ? extend(within(0)) : merge_duplicates(step_);
    for (std::int64_t before = -1; hops > 1 && reached.num_edges() > before; --hops) {
      before = reached.num_edges();
      reached = extend(reached);
    }
    return reached;
  }

  /// By one hop. With the step on the left, each row is a union of a few long rows, not many short.
  Graph extend(const Graph& reached, SpgemmOptions options = {}) const {
    options.memory_limit = memory_limit_;
    return graph_product(where_, step_, reached, options, Weights::kDropped);
  }

  Graph extend_except(const Graph& reached, const Graph& left_out) const {
    return extend(reached, {.mask = left_out, .complement_mask = true});
  }

 private:
  std::string_view where_;
  std::optional<std::int64_t> memory_limit_;
  Graph step_;  // one hop, or none
};

}  // namespace

Graph within_hops(const Graph& graph, std::int64_t hops, const HopOptions& options) {
  const Reach reach("within_hops", graph, hops, options.memory_limit);
  if (options.self_loops) return reach.within(hops);
  if (hops == 0) return without_edges(graph.num_dst(), graph.device());
  return reach.extend_except(reach.within(hops - 1), reach.within(0));
}

Graph exact_hops(const Graph& graph, std::int64_t hops, std::optional<std::int64_t> memory_limit) {
  const Reach reach("exact_hops", graph, hops, memory_limit);
  if (hops == 0) return reach.within(0);
  const Graph nearer = reach.within(hops - 1);
  return reach.extend_except(nearer, nearer);
}

Graph metapath(const std::vector<Graph>& steps, const MetapathOptions& options) {
  constexpr std::string_view kWhere = "metapath";
  require(!steps.empty(), kWhere, "expected at least one step");
  DType dtype = weight_type(steps.front());
  const Device device = steps.front().device();
  for (std::size_t i = 1; i < steps.size(); ++i) {
    require_same_device(kWhere, fmt::format("steps[{}]", i), steps[i].device(), "steps[0]", device);
    require(steps[i].num_src() == steps[i - 1].num_dst(), kWhere,
            "steps[{}] must have a source for each of the {} destinations of steps[{}], found {}",
            i, steps[i - 1].num_dst(), i - 1, steps[i].num_src());
    if (weight_type(steps[i]) == DType::kFloat64) dtype = DType::kFloat64;
  }
  const std::int64_t num_src = steps.front().num_src();
  require(options.self_loops || num_src == steps.back().num_dst(), kWhere,
          "without self_loops the path must end among the {} nodes where it begins, found {}",
          num_src, steps.back().num_dst());

  SpgemmOptions product{.memory_limit = options.memory_limit, .dtype = dtype};
  // A lone step goes through a product too, to be merged and pruned.
  Graph path = steps.size() > 1 ? steps.front() : identity(num_src, device);
  for (std::size_t i = 1; i + 1 < steps.size(); ++i) {
    path = graph_product(kWhere, steps[i], path, product, Weights::kKept);
  }
  product.top_k = options.top_k;
  product.threshold = options.threshold;
  if (!options.self_loops) {
    product.mask = identity(num_src, device);
    product.complement_mask = true;
  }
  return graph_product(kWhere, steps.back(), path, product, Weights::kKept);
}

}  // namespace nearhop
