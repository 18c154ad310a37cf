#include <nearhop/datasets/partition_file.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/jobs/ranks/part.h>

#include <cstring>
#include <numeric>

namespace nearhop {
namespace {

constexpr std::string_view kWhere = "partition";

// Some rows of the whole graph, with its own numbers for their sources.
struct OwnRows {
  std::array<Tensor*, 4> arrays() { return {&offsets, &src, &weight, &edges}; }

  Tensor offsets;
  Tensor src;
  Tensor weight;
  Tensor edges;
};

OwnRows read_rows(const RowBlocks& graph, const Tensor& nodes, const PartOptions& options) {
  const std::span own(nodes.data<NodeId>(), nodes.numel());
  const auto among = [&](const RowBlocks::Block& block) {
    const auto below = [&](std::int64_t node) {
      return std::ranges::lower_bound(own, node) - own.begin();
    };
    return std::pair(below(block.first_row), below(block.first_row + block.rows.num_dst()));
  };
  OwnRows rows;
  rows.offsets = Tensor::empty({{nodes.numel() + 1}, DType::kInt64});
  auto* const begin = rows.offsets.mutable_data<std::int64_t>();
  begin[0] = 0;
  std::optional<DType> weight_type;
  graph.for_each([&](const RowBlocks::Block& block) {
    const CsrView csr(block.rows.structure());
    for (auto [i, end] = among(block); i < end; ++i) {
      begin[i + 1] = begin[i] + csr.degree(own[i] - block.first_row);
    }
    if (block.rows.is_weighted()) weight_type = block.rows.csr_weight().dtype();
  });

  const Shape shape{begin[nodes.numel()]};
  rows.src = Tensor::empty({shape, DType::kInt32});
  if (weight_type) rows.weight = Tensor::empty({shape, *weight_type});
  if (options.numbers_edges) rows.edges = Tensor::empty({shape, DType::kInt64});
  auto* const src = rows.src.mutable_data<NodeId>();
  auto* const weight = static_cast<std::byte*>(rows.weight.mutable_matrix().data);
  auto* const edges = rows.edges.mutable_data<std::int64_t>();
  const auto item = static_cast<std::int64_t>(weight_type ? size_of(*weight_type) : 0);
  graph.for_each([&](const RowBlocks::Block& block) {
    const CsrView csr(block.rows.structure());
    const EdgeNumbers number(block.rows);
    const auto* const given = static_cast<const std::byte*>(block.rows.csr_weight().matrix().data);
    const std::pair range = among(block);
    parallel_each(range.second - range.first, csr.typical_degree(), [&](std::int64_t index) {
      const std::int64_t i = range.first + index;
      const std::int64_t first = csr.offsets[own[i] - block.first_row];
      const std::int64_t count = begin[i + 1] - begin[i];
      std::copy_n(csr.src + first, count, src + begin[i]);
      std::copy_n(given + first * item, count * item, weight + begin[i] * item);
      for (std::int64_t e = 0; edges != nullptr && e < count; ++e) {
        edges[begin[i] + e] = block.first_edge + number[first + e];
      }
    });
  });
  return rows;
}

// Where a node of the whole graph is among a rank's. Group 0 has its own nodes, and group r + 1 the
// ghosts from rank r.
struct Place {
  NodeId local;
  std::int32_t group;
};
constexpr std::int32_t kAbsent = -1;

// Fills in all of the layout that needs no other rank.
Buffer<Place> find_places(const Partition& partition, int rank, const Tensor& src,
                          Halo::Layout& layout) {
  const std::span part_of(partition.part_of.data<std::int32_t>(), partition.part_of.numel());
  std::vector<std::uint8_t> is_source(part_of.size());
  for (const NodeId node : std::span(src.data<NodeId>(), src.numel())) is_source[node] = 1;
  Buffer<Place> places(std::ssize(part_of));
  std::vector<std::int64_t> next(partition.num_parts + 2);
  for (std::int64_t node = 0; node < places.size(); ++node) {
    places[node].group = is_source[node] != 0 ? part_of[node] + 1 : kAbsent;
    if (part_of[node] == rank) places[node].group = 0;
    if (places[node].group != kAbsent) ++next[places[node].group + 1];
  }
  std::inclusive_scan(next.begin(), next.end(), next.begin());
  layout.num_own = next[1];
  for (const std::int64_t first : std::span(next).subspan(1)) {
    layout.first_ghost.push_back(first - layout.num_own);
  }

  layout.nodes = Tensor::empty({{next.back()}, DType::kInt32});
  auto* const nodes = layout.nodes.mutable_data<NodeId>();
  for (NodeId node = 0; node < places.size(); ++node) {
    if (places[node].group == kAbsent) continue;
    places[node].local = static_cast<NodeId>(next[places[node].group]++);
    nodes[places[node].local] = node;
  }
  layout.order = Tensor::empty(layout.nodes.spec());
  auto* order = layout.order.mutable_data<NodeId>();
  for (const NodeId node : std::span(partition.order.data<NodeId>(), part_of.size())) {
    if (places[node].group != kAbsent) *order++ = places[node].local;
  }
  return places;
}

// Each group keeps its nodes' order, so a row is sorted again by dealing its edges into groups.
void renumber(OwnRows& rows, const Buffer<Place>& places, int num_groups) {
  const std::int64_t num_rows = rows.offsets.numel() - 1;
  const auto* const begin = rows.offsets.data<std::int64_t>();
  auto* const src = rows.src.mutable_data<NodeId>();
  std::vector<std::pair<std::byte*, std::int64_t>> carried;
  for (Tensor* const values : {&rows.weight, &rows.edges}) {
    if (!values->defined()) continue;
    carried.emplace_back(static_cast<std::byte*>(values->mutable_matrix().data),
                         size_of(values->dtype()));
  }
  const std::int64_t grain = grain_for(num_groups + rows.src.numel() / (num_rows + 1));
  parallel_for(num_rows, grain, [&](std::int64_t first_row, std::int64_t end_row) {
    std::vector<std::int64_t> first(num_groups + 1);
    std::vector<Place> row_places;
    std::vector<std::int64_t> target;
    std::vector<std::byte> copy;
    for (std::int64_t row = first_row; row < end_row; ++row) {
      const std::int64_t count = begin[row + 1] - begin[row];
      row_places.resize(count);
      target.resize(count);
      std::ranges::fill(first, 0);
      for (std::int64_t e = 0; e < count; ++e) row_places[e] = places[src[begin[row] + e]];
      for (std::int64_t e = 0; e < count; ++e) target[e] = first[row_places[e].group]++;
      std::exclusive_scan(first.begin(), first.end(), first.begin(), begin[row]);
      for (std::int64_t e = 0; e < count; ++e) {
        target[e] += first[row_places[e].group];
        src[target[e]] = row_places[e].local;
      }
      for (const auto& [values, item] : carried) {
        copy.assign(values + begin[row] * item, values + begin[row + 1] * item);
        for (std::int64_t e = 0; e < count; ++e) {
          std::memcpy(values + target[e] * item, copy.data() + e * item, item);
        }
      }
    }
  });
}

GraphPart make_part(const Ranks& ranks, OwnRows rows, const Partition& partition,
                    const PartOptions& options) {
  Halo::Layout layout{.may_hoist = options.may_hoist};
  const Buffer<Place> places = find_places(partition, ranks.rank(), rows.src, layout);
  renumber(rows, places, ranks.size() + 1);

  std::vector<Tensor> wanted(ranks.size());
  for (int peer = 0; peer < ranks.size(); ++peer) {
    wanted[peer] = layout.nodes.narrow(0, layout.num_own + layout.first_ghost[peer],
                                       layout.first_ghost[peer + 1] - layout.first_ghost[peer]);
  }
  std::vector<NodeId> sent;
  layout.first_sent.push_back(0);
  for (const Tensor& asked : ranks.all_to_all(wanted)) {
    for (const NodeId node : std::span(asked.data<NodeId>(), asked.numel())) {
      require(node < places.size() && places[node].group == 0, kWhere,
              "the ranks have different partitions");
      sent.push_back(places[node].local);
    }
    layout.first_sent.push_back(std::ssize(sent));
  }
  layout.sent = Tensor::of(sent);
  const std::int64_t num_local = layout.nodes.numel();
  layout.most_own = ranks.all_reduce(layout.num_own, AllReduce::kMax);
  layout.most_rows = ranks.all_reduce(2 * num_local + layout.sent.numel(), AllReduce::kMax);

  const Tensor nodes = layout.nodes.narrow(0, 0, layout.num_own);
  const Graph local(std::make_shared<const Structure>(num_local, rows.offsets, rows.src),
                    rows.weight);
  return {local.as_part(std::make_shared<const Halo>(ranks, std::move(layout))), nodes, rows.edges};
}

void check_parts(const Ranks& ranks, const Partition& partition) {
  require(partition.num_parts == ranks.size(), kWhere, "it has {} parts, but there are {} ranks",
          partition.num_parts, ranks.size());
}

const RowBlocks& at_first_rank(const std::optional<RowBlocks>& graph) {
  if (!graph) fail(kWhere, "the first rank must have the graph");
  return *graph;
}

Partition find_partition(const RowBlocks& graph, int num_parts, const std::filesystem::path& path) {
  if (path.empty()) return partition_graph(graph, num_parts);
  if (std::filesystem::exists(path)) return load_partition(path, graph, num_parts);
  require_writable(path);
  Partition partition = partition_graph(graph, num_parts);
  save_partition(partition, graph, path);
  return partition;
}

}  // namespace

Partition share_partition(const Ranks& ranks, const std::optional<RowBlocks>& graph,
                          const std::filesystem::path& path) {
  const Partition found =
      ranks.is_first() ? find_partition(at_first_rank(graph), ranks.size(), path) : Partition{};
  return {ranks.size(), ranks.broadcast(found.part_of), ranks.broadcast(found.order)};
}

GraphPart load_part(const Ranks& ranks, const RowBlocks& graph, const Partition& partition,
                    const PartOptions& options) {
  check_parts(ranks, partition);
  partition.check_fits(graph);
  return make_part(ranks, read_rows(graph, partition.nodes_of(ranks.rank()), options), partition,
                   options);
}

GraphPart scatter_parts(const Ranks& ranks, const std::optional<RowBlocks>& graph,
                        const Partition& partition, const PartOptions& options) {
  check_parts(ranks, partition);
  if (!ranks.is_first()) {
    OwnRows rows;
    for (Tensor* const array : rows.arrays()) *array = ranks.receive(0);
    return make_part(ranks, std::move(rows), partition, options);
  }
  const RowBlocks& whole = at_first_rank(graph);
  partition.check_fits(whole);
  for (int peer = 1; peer < ranks.size(); ++peer) {
    OwnRows rows = read_rows(whole, partition.nodes_of(peer), options);
    for (const Tensor* const array : rows.arrays()) ranks.send(peer, *array);
  }
  return load_part(ranks, whole, partition, options);
}

}  // namespace nearhop
