// Lays the nodes out community by community, cuts that line into even parts, and then lets single
// nodes join their neighbours. All three steps see only a sample of each node's edges, so memory
// follows the nodes. METIS leaves somewhat fewer ghosts, but holds several copies of all the edges.
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/communities.h>
#include <nearhop/graph/parts/partition.h>
#include <nearhop/graph/permutation.h>

#include <cmath>
#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kSamples = 16;
constexpr double kSlack = 1.02;
constexpr int kMaxRounds = 4;

struct Sample {
  Structure edges;
  /// In the whole graph.
  Buffer<std::int64_t> degree;
};

Sample sample_of(const RowBlocks& graph) {
  const std::int64_t count = graph.num_nodes();
  Buffer<std::int64_t> degree(count);
  Tensor offsets = Tensor::empty({{count + 1}, DType::kInt64});
  Tensor src = Tensor::empty({{std::min(graph.num_edges(), kSamples * count)}, DType::kInt32});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  auto* const kept = src.mutable_data<NodeId>();
  begin[0] = 0;
  graph.for_each([&](const RowBlocks::Block& block) {
    const CsrView csr(block.rows.structure());
    for (std::int64_t row = 0, node = block.first_row; row < csr.num_dst; ++row, ++node) {
      degree[node] = csr.degree(row);
      begin[node + 1] = begin[node] + std::min(degree[node], kSamples);
    }
    parallel_each(csr.num_dst, kSamples, [&](std::int64_t row) {
      const std::int64_t node = block.first_row + row;
      const std::int64_t size = begin[node + 1] - begin[node];
      // Starting at different places keeps the low node numbers from being everyone's choice.
      const std::int64_t shift = size > 0 ? node % degree[node] : 0;
      for (std::int64_t i = 0; i < size; ++i) {
        const std::int64_t at = size < kSamples ? i : (i * degree[node] + shift) / kSamples;
        kept[begin[node] + i] = csr.row(row)[at];
      }
    });
  });
  return {Structure(count, offsets, src.narrow(0, 0, begin[count])), std::move(degree)};
}

// The partition decides the order of a job's sums, so it must not differ from run to run.
Tensor repeatable_community_order(const Structure& edges) {
  const Buffer<NodeId> found = community_order(CsrView(edges), /*repeatable=*/true);
  Tensor order = Tensor::empty({{found.size()}, DType::kInt32});
  std::ranges::copy(found, order.mutable_data<NodeId>());
  return order;
}

// Take the line as a ring, and slide round it a window that holds the left parts' share of the
// nodes. On average it holds their share of the edges too, and so somewhere it nearly does. Two
// cuts thus even out both.
void cut_evenly(std::span<NodeId> line, int first_part, int num_parts,
                const Buffer<std::int64_t>& degree, std::int32_t* part_of) {
  if (num_parts == 1 || line.empty()) {
    for (const NodeId node : line) part_of[node] = first_part;
    return;
  }
  check_interrupt();
  const int left_parts = num_parts / 2;
  const std::int64_t size = std::ssize(line);
  const std::int64_t window = ceil_div(size * left_parts, num_parts);
  const auto add_edges = [&](std::int64_t total, NodeId node) { return total + degree[node]; };
  const std::int64_t total = std::accumulate(line.begin(), line.end(), std::int64_t{0}, add_edges);
  std::int64_t excess = std::accumulate(line.begin(), line.begin() + window,
                                        -total * left_parts / num_parts, add_edges);
  std::int64_t best = 0;
  for (std::int64_t start = 1, least = std::abs(excess); start < size && least > 0; ++start) {
    excess += degree[line[(start - 1 + window) % size]] - degree[line[start - 1]];
    if (std::abs(excess) < least) {
      least = std::abs(excess);
      best = start;
    }
  }
  std::ranges::rotate(line, line.begin() + best);
  cut_evenly(line.first(window), first_part, left_parts, degree, part_of);
  cut_evenly(line.subspan(window), first_part + left_parts, num_parts - left_parts, degree,
             part_of);
}

// Moves each node to the part that has most of its neighbours, among those with room for it.
void refine(const Sample& sample, std::int64_t num_edges, int num_parts, std::int32_t* part_of) {
  const CsrView csr(sample.edges);
  const auto most = [&](std::int64_t total) {
    return std::max(ceil_div(total, num_parts),
                    static_cast<std::int64_t>(kSlack * static_cast<double>(total) / num_parts));
  };
  std::vector<std::int64_t> room_for_nodes(num_parts, most(csr.num_dst));
  std::vector<std::int64_t> room_for_edges(num_parts, most(num_edges));
  const auto count = [&](std::int64_t node, std::int64_t times) {
    room_for_nodes[part_of[node]] -= times;
    room_for_edges[part_of[node]] -= times * sample.degree[node];
  };
  for (std::int64_t node = 0; node < csr.num_dst; ++node) count(node, 1);

  std::vector<int> votes(num_parts);
  const auto best_part = [&](std::int64_t node) {
    const auto neighbours = csr.row(node);
    const int own = part_of[node];
    const auto at_home =
        std::ranges::count(neighbours, own, [&](NodeId other) { return part_of[other]; });
    if (2 * at_home >= std::ssize(neighbours)) return own;
    for (const NodeId other : neighbours) votes[part_of[other]] += other != node ? 1 : 0;
    int best = own;
    for (const NodeId other : neighbours) {
      const int part = part_of[other];
      const bool fits = room_for_nodes[part] > 0 && room_for_edges[part] >= sample.degree[node];
      if (fits && votes[part] > votes[best]) best = part;
    }
    for (const NodeId other : neighbours) votes[part_of[other]] = 0;
    return best;
  };
  for (int round = 0; round < kMaxRounds; ++round) {
    check_interrupt();
    std::int64_t moves = 0;
    for (std::int64_t node = 0; node < csr.num_dst; ++node) {
      const int part = best_part(node);
      if (part == part_of[node]) continue;
      count(node, -1);
      part_of[node] = part;
      count(node, 1);
      ++moves;
    }
    if (moves <= csr.num_dst / 500) break;
  }
}

}  // namespace

std::int64_t partition_bytes(std::int64_t num_nodes, std::int64_t num_edges) {
  // The sample, the copy of it in which communities are found, and at worst a third among them.
  return 3 * std::int64_t{sizeof(NodeId)} * std::min(num_edges, kSamples * num_nodes) +
         96 * num_nodes;
}

Partition partition_graph(const RowBlocks& graph, int num_parts) {
  Partition::check_count(num_parts);
  require_memory("partitioning the graph",
                 static_cast<double>(partition_bytes(graph.num_nodes(), graph.num_edges())));
  const Sample sample = sample_of(graph);
  Partition partition{.num_parts = num_parts, .order = repeatable_community_order(sample.edges)};
  partition.part_of = Tensor::empty(partition.order.spec());
  auto* const part_of = partition.part_of.mutable_data<std::int32_t>();
  std::vector<NodeId> line = partition.order.to_vector<NodeId>();
  cut_evenly(line, 0, num_parts, sample.degree, part_of);
  refine(sample, graph.num_edges(), num_parts, part_of);
  return partition;
}

}  // namespace nearhop
