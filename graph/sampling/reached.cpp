#include <nearhop/engine/check.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/numbering.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/reached.h>

#include <bit>

namespace nearhop {
namespace {

std::span<NodeId> sources_of(Hop& hop) {
  return {hop.src.mutable_data<NodeId>(), static_cast<std::size_t>(hop.src.numel())};
}

// The positions of (seed, node) pairs, by linear probing. A slot holds only the position, which
// keeps the table small enough to be a quarter full.
class PairTable {
 public:
  PairTable(const NodeId* seeds, const NodeId* nodes, std::int64_t most_pairs)
      : seeds_(seeds),
        nodes_(nodes),
        slots_(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(3 * most_pairs + 2))),
        shift_(std::countl_zero<std::uint64_t>(slots_.size() - 1)) {
    std::ranges::fill(slots_, kUnseen);
  }

  /// The first position that was entered with the same pair as this one.
  NodeId enter(NodeId position) const {
    const NodeId seed = seeds_[position];
    const NodeId node = nodes_[position];
    const std::uint64_t hash = (seed * 0xBF58476D1CE4E5B9 + node) * 0x9E3779B97F4A7C15;
    for (auto i = static_cast<std::int64_t>(hash >> shift_);; i = (i + 1) & (slots_.size() - 1)) {
      if (slots_[i] == kUnseen) return slots_[i] = position;
      if (nodes_[slots_[i]] == node && seeds_[slots_[i]] == seed) return slots_[i];
    }
  }

 private:
  static constexpr NodeId kUnseen = -1;

  const NodeId* seeds_;
  const NodeId* nodes_;
  Buffer<NodeId> slots_;
  int shift_;
};

}  // namespace

ReachedNodes::ReachedNodes(std::int64_t num_nodes, bool is_disjoint)
    : num_nodes_(num_nodes),
      is_disjoint_(is_disjoint),
      nodes_(Tensor::empty({{0}, DType::kInt32})),
      seed_of_(nodes_) {}

void ReachedNodes::start_from(const Tensor& seeds, std::int64_t first_seed) {
  nodes_ = seeds;
  counts_ = {seeds.numel()};
  if (is_disjoint_) seed_of_ = counting({{seeds.numel()}, DType::kInt32}, Device{}, first_seed);
}

void ReachedNodes::add(std::span<const Arrivals> arrivals) {
  const std::int64_t before = nodes_.numel();
  if (!arrivals.empty()) is_disjoint_ ? add_disjoint(arrivals) : add_shared(arrivals);
  counts_.push_back(nodes_.numel() - before);
}

void ReachedNodes::add_shared(std::span<const Arrivals> arrivals) {
  if (arrivals.size() == 1) {
    nodes_ = renumber(span_of(nodes_), sources_of(*arrivals.front().hop), num_nodes_).nodes;
    return;
  }
  // All together, so that the known nodes are entered once however many relations there are.
  std::vector<NodeId> met;
  for (const Arrivals& arrived : arrivals) {
    const auto sources = span_of(arrived.hop->src);
    met.insert(met.end(), sources.begin(), sources.end());
  }
  nodes_ = renumber(span_of(nodes_), met, num_nodes_).nodes;
  const NodeId* next = met.data();
  for (const Arrivals& arrived : arrivals) {
    const auto sources = sources_of(*arrived.hop);
    std::copy_n(next, sources.size(), sources.begin());
    next += sources.size();
  }
}

void ReachedNodes::add_disjoint(std::span<const Arrivals> arrivals) {
  std::int64_t most = nodes_.numel();
  for (const Arrivals& arrived : arrivals) most += arrived.hop->src.numel();
  require(most <= kMaxNodes, "SubgraphSampler",
          "the disjoint subgraphs could have {} nodes; the most is {}", most, kMaxNodes);
  Tensor all_nodes = Tensor::empty({{most}, DType::kInt32});
  Tensor all_seeds = Tensor::empty({{most}, DType::kInt32});
  auto* const nodes = all_nodes.mutable_data<NodeId>();
  auto* const seeds = all_seeds.mutable_data<NodeId>();
  std::ranges::copy(span_of(nodes_), nodes);
  std::ranges::copy(span_of(seed_of_), seeds);
  const PairTable table(seeds, nodes, most);
  NodeId count = 0;
  while (count < nodes_.numel()) table.enter(count++);
  for (const auto& [hop, rows] : arrivals) {
    const auto* const offsets = hop->offsets.data<std::int64_t>();
    const auto sources = sources_of(*hop);
    const auto seed_of_row = span_of(rows->seeds);
    for (std::size_t row = 0; row < seed_of_row.size(); ++row) {
      for (std::int64_t e = offsets[row]; e < offsets[row + 1]; ++e) {
        // Every source is appended, and only a new one is counted.
        nodes[count] = sources[e];
        seeds[count] = seed_of_row[row];
        sources[e] = table.enter(count);
        count += sources[e] == count ? 1 : 0;
      }
    }
  }
  nodes_ = all_nodes.narrow(0, 0, count);
  seed_of_ = all_seeds.narrow(0, 0, count);
}

Frontier ReachedNodes::frontier() const {
  const std::int64_t count = counts_.back();
  const std::int64_t first = nodes_.numel() - count;
  return {first, nodes_.narrow(0, first, count),
          is_disjoint_ ? seed_of_.narrow(0, first, count) : Tensor()};
}

Subgraph::Nodes ReachedNodes::result() const {
  return {nodes_.to(DType::kInt64), is_disjoint_ ? seed_of_.to(DType::kInt64) : Tensor(), counts_};
}

}  // namespace nearhop
