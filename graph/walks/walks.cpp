#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/sampling/numbering.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/validation.h>
#include <nearhop/graph/walks/walker.h>

namespace nearhop {
namespace {

constexpr std::string_view kWhere = "random_walks";

// From each start's node, and the number of earlier walks from there.
std::vector<std::uint64_t> seeds_of(std::span<const NodeId> starts, std::int64_t num_nodes,
                                    RandomKey key) {
  std::vector<NodeId> numbers(starts.begin(), starts.end());
  std::vector<std::int64_t> taken(renumber({}, numbers, num_nodes).nodes.numel());
  std::vector<std::uint64_t> seeds(starts.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    seeds[i] = key.fork(starts[i]).bits(taken[numbers[i]]++);
  }
  return seeds;
}

}  // namespace

Tensor random_walks(const Graph& graph, const Tensor& starts, std::int64_t length,
                    std::uint64_t seed, const WalkOptions& options) {
  check_square(kWhere, graph.structure());
  require(graph.device().is_cpu(), kWhere, "the graph must be on the CPU, found {}",
          graph.device());
  require(length >= 0 && length <= kMaxWalkLength, kWhere, "length must be from 0 to {}, found {}",
          kMaxWalkLength, length);
  const Tensor checked = checked_nodes(kWhere, "starts", starts, graph.num_dst());
  const auto nodes = span_of(checked);
  const Walker walker(kWhere, (options.weighted ? graph : graph.unweighted()).sorted().transposed(),
                      options);

  Tensor walks = Tensor::empty({{checked.numel(), length + 1}, DType::kInt32});
  const std::span<NodeId> rows(walks.mutable_data<NodeId>(), walks.numel());
  parallel_each(checked.numel(), length + 1,
                [=](std::int64_t i) { rows[i * (length + 1)] = nodes[i]; });
  walker(seeds_of(nodes, graph.num_dst(), RandomKey(seed)), rows);
  return walks;
}

}  // namespace nearhop
