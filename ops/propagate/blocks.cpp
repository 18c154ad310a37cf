#include <nearhop/graph/builder.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/propagate/blocks.h>
#include <nearhop/ops/sddmm/sddmm.h>
#include <nearhop/ops/spmm/into.h>

#include <numeric>

namespace nearhop {
namespace {

// The edges from `first` to `last` of some rows, as a graph with one source.
Graph groups_between(std::span<const std::int64_t> offsets, std::int64_t first, std::int64_t last,
                     const Tensor& zeros) {
  Tensor local = Tensor::empty({{std::ssize(offsets)}, DType::kInt64});
  std::ranges::transform(offsets, local.mutable_data<std::int64_t>(), [=](std::int64_t offset) {
    return std::clamp(offset, first, last) - first;
  });
  return Graph(std::make_shared<const Structure>(1, local.to(zeros.device()),
                                                 zeros.narrow(0, 0, last - first)));
}

EdgeBlocks cut_into_blocks(const Structure& structure, std::int64_t max_edges) {
  const Tensor on_cpu = structure.offsets().to(Device{});
  const std::span offsets(on_cpu.data<std::int64_t>(), on_cpu.numel());
  const Tensor zeros = Tensor::zeros({{max_edges}, DType::kInt32}, structure.device());
  EdgeBlocks cut;
  const auto add = [&](std::int64_t row, std::int64_t end, std::int64_t first, std::int64_t piece) {
    const std::int64_t last = std::min(first + max_edges, offsets[end]);
    cut.blocks.push_back({first, row,
                          groups_between(offsets.subspan(row, end - row + 1), first, last, zeros),
                          piece});
  };

  std::vector<std::int64_t> hubs;
  std::vector<std::int64_t> hub_offsets{0};
  std::vector<double> shares;
  for (std::int64_t row = 0; row < structure.num_dst();) {
    const std::int64_t first = offsets[row];
    const std::int64_t end =
        std::ranges::upper_bound(offsets, first + max_edges) - offsets.begin() - 1;
    if (offsets[end] > first) add(row, end, first, -1);
    cut.has_gaps |= offsets[end] == first;
    if (end > row) {
      row = end;
      continue;
    }
    const auto degree = static_cast<double>(offsets[row + 1] - first);
    for (std::int64_t edge = first; edge < offsets[row + 1]; edge += max_edges) {
      add(row, row + 1, edge, std::ssize(shares));
      shares.push_back(static_cast<double>(cut.blocks.back().num_edges()) / degree);
    }
    hub_offsets.push_back(std::ssize(shares));
    hubs.push_back(row++);
  }
  if (cut.blocks.empty()) add(0, structure.num_dst(), 0, -1);
  if (hubs.empty()) return cut;

  std::vector<std::int64_t> pieces(shares.size());
  std::iota(pieces.begin(), pieces.end(), 0);
  cut.pieces_to_hubs = Graph::from_csr(Tensor::of(hub_offsets), Tensor::of(pieces),
                                       std::ssize(pieces), Tensor::of(shares))
                           .to(structure.device());
  cut.hubs = Tensor::of(hubs).to(structure.device());
  return cut;
}

}  // namespace

BlockArguments::BlockArguments(const Graph& graph, const EdgeBlock& block,
                               const PerArgument& operands)
    : block_(block) {
  const auto look_up = [&](Argument argument, const Tensor& numbers) {
    if (!operands[argument].defined()) return;
    const TensorSpec spec{{block.num_edges()}, DType::kInt64};
    rows_[argument] = numbers.defined()
                          ? numbers.narrow(0, block.first_edge, block.num_edges()).to(spec.dtype)
                          : counting(spec, graph.device(), block.first_edge);
    values[argument] = gather(operands[argument].detach(), rows_[argument]);
  };
  look_up(kOfSrc, graph.structure().src());
  look_up(kOfEdge, graph.edge_order());
  if (!operands[kOfDst].defined()) return;
  const Tensor x_dst = block.destinations(operands[kOfDst].detach());
  values[kOfDst] = is_floating(x_dst.dtype())
                       ? sddmm(block.groups, {}, x_dst, EdgeOp::kDst)
                       : gather(x_dst, expand_offsets(block.groups.structure().offsets()));
}

Tensor BlockArguments::carry_back(Argument argument, const Tensor& grad, Tensor total) const {
  if (argument != kOfDst) return scatter_add(std::move(total), rows_[argument], grad);
  const Tensor own = block_.destinations(total);
  // Only the pieces of a long row share a destination.
  const Epilogue epilogue{.addend = block_.is_piece() ? own : Tensor()};
  spmm_into(block_.groups, {}, {.weight = grad, .message = Message::kEdge, .epilogue = epilogue},
            own);
  return total;
}

const EdgeBlocks& EdgeBlocks::of(const Graph& graph, std::int64_t max_edges) {
  const Structure& structure = graph.structure();
  max_edges = std::min(max_edges, graph.num_edges());
  return structure.memo().get("edge_blocks", max_edges,
                              [&] { return cut_into_blocks(structure, max_edges); });
}

}  // namespace nearhop
