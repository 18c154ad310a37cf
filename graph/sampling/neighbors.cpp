#include <nearhop/graph/builder.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/hop.h>
#include <nearhop/graph/sampling/numbering.h>
#include <nearhop/graph/sampling/pairs.h>

#include <array>

namespace nearhop {
namespace {

constexpr std::string_view kSampleNeighbors = "sample_neighbors";

// Random keys defeat branch prediction. So each is put in its place by counting those before it.
template <class Key, std::size_t kCount>
void sort_few(Key* keys) {
  std::array<Key, kCount> held;
  std::array<std::size_t, kCount> rank{};
#pragma GCC unroll 16
  for (std::size_t i = 0; i < kCount; ++i) {
    held[i] = keys[i];
#pragma GCC unroll 16
    for (std::size_t j = 0; j < i; ++j) {
      const auto comes_first = static_cast<std::size_t>(held[j] <= held[i]);
      rank[i] += comes_first;
      rank[j] += 1 - comes_first;
    }
  }
#pragma GCC unroll 16
  for (std::size_t i = 0; i < kCount; ++i) keys[rank[i]] = held[i];
}

// Keys after the first few are inserted by a fixed series of exchanges.
template <class Key>
void sort_row(std::span<Key> keys) {
  constexpr std::size_t kFew = 10;
  static constexpr auto kSorts = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&sort_few<Key, kIndex + 2>...};
  }(std::make_index_sequence<kFew - 1>());
  if (keys.size() < 2) return;
  kSorts[std::min(keys.size(), kFew) - 2](keys.data());
  for (std::size_t i = kFew; i < keys.size(); ++i) {
    const Key key = keys[i];
    for (std::size_t j = i; j > 0; --j) keys[j] = std::max(keys[j - 1], std::min(keys[j], key));
    keys[0] = std::min(keys[0], key);
  }
}

void sort_short_rows(Hop& hop) {
  const auto* const offsets = hop.offsets.data<std::int64_t>();
  auto* const src = hop.src.mutable_data<NodeId>();
  auto* const edge_id = hop.edge_ids.mutable_data<std::int64_t>();
  auto* const weight = hop.weight.mutable_data<double>();
  const std::int64_t num_rows = hop.offsets.numel() - 1;
  const auto sort_plain = [=](std::int64_t first, std::int64_t last) {
    for (std::int64_t row = first; row < last; ++row) {
      sort_row(std::span(src + offsets[row], src + offsets[row + 1]));
    }
  };
  // A key is a source, and below it the edge's place among the task's.
  const auto sort_laden = [=](std::int64_t first, std::int64_t last) {
    const std::int64_t begin = offsets[first];
    const std::int64_t size = offsets[last] - begin;
    const Buffer<std::int64_t> keys(size);
    for (std::int64_t i = 0; i < size; ++i) keys[i] = std::int64_t{src[begin + i]} << 32 | i;
    for (std::int64_t row = first; row < last; ++row) {
      sort_row(std::span(keys).subspan(offsets[row] - begin, offsets[row + 1] - offsets[row]));
    }
    for (std::int64_t i = 0; i < size; ++i) src[begin + i] = static_cast<NodeId>(keys[i] >> 32);
    const auto reorder = [&]<class T>(T* values) {
      if (values == nullptr) return;
      const std::vector<T> old(values + begin, values + begin + size);
      for (std::int64_t i = 0; i < size; ++i) values[begin + i] = old[keys[i] & kMaxNodes];
    };
    reorder(edge_id);
    reorder(weight);
  };
  const std::int64_t grain = 4 * rows_per_task(num_rows, hop.src.numel());
  if (edge_id == nullptr && weight == nullptr) return parallel_for(num_rows, grain, sort_plain);
  parallel_for(num_rows, grain, sort_laden);
}

// Puts each row in CSR order, along with whatever its edges carry.
void sort_rows(Hop& hop, std::int64_t num_src) {
  constexpr std::int64_t kShort = 32;
  const auto* const offsets = hop.offsets.data<std::int64_t>();
  const std::int64_t num_rows = hop.offsets.numel() - 1;
  const auto is_long = [=](std::int64_t row) { return offsets[row + 1] - offsets[row] > kShort; };
  if (!find_first(num_rows, is_long)) return sort_short_rows(hop);
  const auto [structure, order] =
      sort_edges(hop.src, expand_offsets(hop.offsets), {num_src, num_rows});
  hop.src = structure->src();
  for (Tensor* values : {&hop.edge_ids, &hop.weight}) {
    if (values->defined()) *values = permute(*values, order);
  }
}

// For rows that are sorted but for their sources below `num_known`, if those are few and the edges
// carry nothing. Returns whether it did.
bool sort_known_sources(Hop& hop, NodeId num_known) {
  if (hop.edge_ids.defined() || hop.weight.defined()) return false;
  const auto* const offsets = hop.offsets.data<std::int64_t>();
  auto* const src = hop.src.mutable_data<NodeId>();
  const auto is_known = [num_known](NodeId node) { return node < num_known; };
  if (8 * std::count_if(src, src + hop.src.numel(), is_known) > hop.src.numel()) return false;
  const auto sort = [=](std::int64_t first, std::int64_t last) {
    std::vector<NodeId> known;
    for (std::int64_t row = first; row < last; ++row) {
      NodeId* next = src + offsets[row + 1];
      known.clear();
      for (const NodeId* from = next; from != src + offsets[row];) {
        const NodeId node = *--from;
        is_known(node) ? known.push_back(node) : void(*--next = node);
      }
      std::ranges::sort(known);
      std::ranges::copy(known, src + offsets[row]);
    }
  };
  parallel_for(num_known, 32 * rows_per_task(num_known, hop.src.numel()), sort);
  return true;
}

// Gives the hop's sources their numbers in the block, and returns the block's nodes.
Tensor number_sources(Hop& hop, std::span<const NodeId> rows, std::int64_t num_nodes,
                      bool ascending) {
  const auto* const offsets = hop.offsets.data<std::int64_t>();
  auto* const src = hop.src.mutable_data<NodeId>();
  const auto [nodes, repeats] =
      (ascending ? renumber_ascending : renumber)(rows, {src, src + hop.src.numel()}, num_nodes);
  // Layers that treat loops apart must see those of a repeated seed as loops.
  for (const auto [row, first] : repeats) {
    std::replace(src + offsets[row], src + offsets[row + 1], first, row);
  }
  return nodes;
}

}  // namespace

Sample Sample::to(Device device) const {
  Sample moved{{}, nodes.to(device), {}};
  for (const Graph& block : blocks) moved.blocks.push_back(block.to(device));
  for (const Tensor& ids : edge_ids) moved.edge_ids.push_back(ids.to(device));
  return moved;
}

Sample sample_neighbors(const Graph& graph, const Tensor& seeds, const std::vector<int>& fanouts,
                        std::uint64_t seed, const SampleOptions& options) {
  check_sampling(kSampleNeighbors, graph, fanouts, options);
  const HopSampler sampler(graph, options);
  const DType weight_type = WeightReader(graph).type().value_or(DType::kFloat32);
  Sample sample{{}, checked_nodes(kSampleNeighbors, "seeds", seeds, graph.num_dst()), {}};
  for (const int fanout : fanouts) {
    const auto rows = span_of(sample.nodes);
    Hop hop = sampler(rows, fanout, RandomKey(seed).fork(sample.blocks.size()));
    // Whole rows arrive sorted, and mostly stay so if their new nodes are numbered in order.
    constexpr std::int64_t kMostNodesPerEdge = 128;
    const bool keeps_order =
        fanout == kAllNeighbors && graph.num_src() <= kMostNodesPerEdge * hop.src.numel();
    const auto num_known = static_cast<NodeId>(rows.size());
    sample.nodes = number_sources(hop, rows, graph.num_src(), keeps_order);
    if (!keeps_order || !sort_known_sources(hop, num_known)) sort_rows(hop, sample.nodes.numel());
    sample.blocks.emplace_back(
        std::make_shared<const Structure>(sample.nodes.numel(), hop.offsets, hop.src),
        options.carry_weights ? hop.weight.to(weight_type) : Tensor());
    if (options.edge_ids) sample.edge_ids.push_back(hop.edge_ids);
  }
  std::ranges::reverse(sample.blocks);
  std::ranges::reverse(sample.edge_ids);
  return sample;
}

}  // namespace nearhop
