#include <nearhop/graph/permutation.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/propagate/blocks.h>

#include <numeric>

namespace nearhop {

PerArgument rows_at(const Graph& graph, std::span<const std::int64_t> positions) {
  const CsrView csr(graph.structure());
  const EdgeNumbers number(graph);
  PerArgument rows;
  for (Tensor& index : rows) index = Tensor::empty({{std::ssize(positions)}, DType::kInt64});
  auto* src = rows[0].mutable_data<std::int64_t>();
  auto* dst = rows[1].mutable_data<std::int64_t>();
  auto* edge = rows[2].mutable_data<std::int64_t>();
  const std::int64_t* const last = csr.offsets + csr.num_dst;
  const std::int64_t* row = csr.offsets;
  for (const std::int64_t position : positions) {
    if (position >= row[1]) ++row;
    if (position < row[0] || position >= row[1]) {
      row = std::upper_bound(csr.offsets, last, position) - 1;
    }
    *src++ = csr.src[position];
    *dst++ = row - csr.offsets;
    *edge++ = number[position];
  }
  return rows;
}

PerArgument gather_each(const PerArgument& operands, const PerArgument& rows) {
  PerArgument gathered;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].defined()) gathered[i] = gather(operands[i].detach(), rows[i]);
  }
  return gathered;
}

PerArgument EdgeBlock::rows(const Graph& graph) const {
  std::vector<std::int64_t> positions(num_edges);
  std::iota(positions.begin(), positions.end(), first_edge);
  return rows_at(graph, positions);
}

Tensor EdgeBlock::offsets(const Graph& graph) const {
  if (is_piece) return Tensor::of<std::int64_t>({0, num_edges});
  const std::int64_t* const first = CsrView(graph.structure()).offsets + first_row;
  Tensor local = Tensor::empty({{num_rows + 1}, DType::kInt64});
  std::transform(first, first + num_rows + 1, local.mutable_data<std::int64_t>(),
                 [this](std::int64_t offset) { return offset - first_edge; });
  return local;
}

EdgeBlocks::EdgeBlocks(const Graph& graph, std::int64_t max_edges) {
  const CsrView csr(graph.structure());
  std::vector<std::int64_t> hub_rows;
  std::vector<std::int64_t> hub_offsets{0};
  std::vector<double> shares;
  for (std::int64_t row = 0; row < csr.num_dst;) {
    const std::int64_t first = csr.offsets[row];
    const std::int64_t limit = first + std::min(max_edges, csr.num_edges);
    const std::int64_t end =
        std::upper_bound(csr.offsets + row, csr.offsets + csr.num_dst + 1, limit) - csr.offsets - 1;
    if (csr.offsets[end] > first) {
      blocks.push_back({first, csr.offsets[end] - first, false, row, end - row});
    }
    if (end > row) {
      row = end;
      continue;
    }
    const std::int64_t degree = csr.degree(row);
    for (std::int64_t done = 0; done < degree; done += max_edges) {
      const std::int64_t length = std::min(max_edges, degree - done);
      blocks.push_back({first + done, length, true, std::ssize(shares), 1});
      shares.push_back(static_cast<double>(length) / static_cast<double>(degree));
    }
    hub_offsets.push_back(std::ssize(shares));
    hub_rows.push_back(row++);
  }
  if (blocks.empty()) blocks.push_back({0, 0, false, 0, csr.num_dst});

  std::vector<std::int64_t> pieces(shares.size());
  std::iota(pieces.begin(), pieces.end(), 0);
  pieces_to_hubs = Graph::from_csr(Tensor::of(hub_offsets), Tensor::of(pieces), std::ssize(pieces),
                                   Tensor::of(shares));
  hubs = Tensor::of(hub_rows);
}

}  // namespace nearhop
