#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/graph/parts/partition.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/validation.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nearhop {

void Partition::check_count(std::int64_t num_parts) {
  require(num_parts >= 1 && num_parts <= kMaxParts, "partition", "expected 1 to {} parts, found {}",
          kMaxParts, num_parts);
}

void Partition::check_fits(const RowBlocks& graph) const {
  require(part_of.numel() == graph.num_nodes(), "partition",
          "it is of {} nodes, but the graph has {}", part_of.numel(), graph.num_nodes());
}

Partition Partition::of(const Tensor& part_of, int num_parts) {
  check_count(num_parts);
  const Tensor parts = index_vector("partition", "part_of", part_of).to(Device{});
  check_nodes("partition", "part_of", parts, num_parts, "part");
  return {num_parts, parts.to(DType::kInt32).clone(),
          counting({parts.shape(), DType::kInt32}, Device{})};
}

Tensor Partition::nodes_of(int part) const {
  const std::span parts(part_of.data<std::int32_t>(), part_of.numel());
  Tensor nodes = Tensor::empty({{std::ranges::count(parts, part)}, DType::kInt32});
  auto* next = nodes.mutable_data<NodeId>();
  for (NodeId node = 0; node < std::ssize(parts); ++node) {
    if (parts[node] == part) *next++ = node;
  }
  return nodes;
}

std::uint64_t Partition::checksum() const {
  std::uint64_t hash = num_parts;
  for (const Tensor* const numbers : {&part_of, &order}) {
    hash = XXH3_64bits_withSeed(numbers->matrix().data, sizeof(NodeId) * numbers->numel(), hash);
  }
  return hash;
}

std::vector<PartSize> measure_parts(const RowBlocks& graph, const Partition& partition) {
  partition.check_fits(graph);
  // Each pass over the edges serves as many parts as a word has bits.
  constexpr int kPartsPerPass = 64;
  const auto* const part_of = partition.part_of.data<std::int32_t>();
  const Buffer<std::uint64_t> ghost_of(graph.num_nodes());
  std::vector<PartSize> sizes(partition.num_parts);
  for (int pass = 0; pass * kPartsPerPass < partition.num_parts; ++pass) {
    std::ranges::fill(ghost_of, 0);
    graph.for_each([&](const RowBlocks::Block& block) {
      check_interrupt();
      const CsrView csr(block.rows.structure());
      for (std::int64_t row = 0; row < csr.num_dst; ++row) {
        const int part = part_of[block.first_row + row];
        if (part / kPartsPerPass != pass) continue;
        const std::uint64_t bit = std::uint64_t{1} << static_cast<unsigned>(part % kPartsPerPass);
        PartSize& size = sizes[part];
        ++size.nodes;
        size.edges += csr.degree(row);
        for (const NodeId src : csr.row(row)) {
          if (part_of[src] == part) continue;
          ++size.cut_edges;
          size.ghosts += (ghost_of[src] & bit) == 0 ? 1 : 0;
          ghost_of[src] |= bit;
        }
      }
    });
  }
  return sizes;
}

}  // namespace nearhop
