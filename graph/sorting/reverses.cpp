// In a symmetric structure, the edges that leave a node come up in the order of that node's own
// row. So one cursor in each row pairs every edge with its reverse, and nothing is moved.
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/sorting/scatter.h>
#include <nearhop/graph/sorting/sorting.h>

#include <atomic>

namespace nearhop::cpu {
namespace {

constexpr std::int64_t kEdgesBetweenChecks = 256;

// For the edges into [first_row, last_row). Each of `found` is a destination on entry.
template <class EdgeId>
bool match_reverses(const CsrView csr, std::int64_t first_row, std::int64_t last_row,
                    EdgeId* found) {
  // Unsigned, since a cursor may run on to twice the number of edges.
  using Cursor = std::make_unsigned_t<EdgeId>;
  const Buffer<Cursor> cursors(csr.num_dst);
  Cursor* const cursor = cursors.data();
  std::copy_n(csr.offsets, csr.num_dst, cursor);
  for (std::int64_t node = 0; first_row > 0 && node < csr.num_dst; ++node) {
    // A search would wait for memory at each step.
    const auto first = static_cast<NodeId>(first_row);
    Cursor earlier = 0;
    for (const NodeId src : csr.row(node)) earlier += src < first ? 1 : 0;
    cursor[node] += earlier;
  }
  const auto last = static_cast<Cursor>(csr.num_edges - 1);
  const bool outgrows_cache = csr.num_edges * std::int64_t{sizeof(NodeId)} > cache_sizes().core;
  const std::int64_t end = csr.offsets[last_row];
  for (std::int64_t begin = csr.offsets[first_row]; begin < end; begin += kEdgesBetweenChecks) {
    const std::int64_t count = std::min(kEdgesBetweenChecks, end - begin);
    std::array<Cursor, kEdgesBetweenChecks> reverses;  // NOLINT(*member-init)
    place_by_key(
        0, count, cursor, [src = csr.src + begin](std::int64_t i) { return src[i]; },
        [&](std::int64_t i, Cursor reverse) {
          reverses[i] = reverse;
          if (outgrows_cache) __builtin_prefetch(csr.src + std::min(reverse, last));
        });
    EdgeId mismatch = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      mismatch |= csr.src[std::min(reverses[i], last)] ^ found[begin + i];
    }
    std::copy_n(reverses.begin(), count, found + begin);
    if (mismatch != 0) return false;
  }
  // A cursor that ran into the next row has matched an edge of another node.
  std::int64_t signs = 0;
  for (std::int64_t node = 0; node < csr.num_dst; ++node) {
    signs |= csr.offsets[node + 1] - static_cast<std::int64_t>(cursor[node]);
  }
  return signs >= 0;
}

}  // namespace

std::optional<Tensor> find_reverses(const Structure& structure, Tensor dst) {
  const CsrView csr(structure);
  dst = dst.to(index_type_for(csr.num_edges));
  // Each part places a cursor in every row, and must repay that.
  const std::int64_t parts = std::clamp<std::int64_t>(
      csr.num_edges / std::max(8 * csr.num_dst, 2 * kSortingGrain), 1, num_threads());
  const auto first_row = [&](std::int64_t part) {
    const std::int64_t edge = csr.num_edges * part / parts;
    return std::lower_bound(csr.offsets, csr.offsets + csr.num_dst, edge) - csr.offsets;
  };
  std::atomic<bool> is_symmetric = true;
  dispatch_index(dst.dtype(), [&]<class EdgeId>() {
    run_workers(parts, [&, found = dst.mutable_data<EdgeId>()](TaskQueue& queue) {
      while (const auto part = queue.next()) {
        if (!match_reverses(csr, first_row(*part), first_row(*part + 1), found)) {
          is_symmetric = false;
        }
      }
    });
  });
  return is_symmetric ? std::optional(std::move(dst)) : std::nullopt;
}

}  // namespace nearhop::cpu
