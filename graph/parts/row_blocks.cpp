#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/parts/row_blocks.h>
#include <nearhop/graph/validation.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nearhop {
namespace {

constexpr std::int64_t kBlockBytes = 8 << 20;

}  // namespace

RowBlocks::RowBlocks(const Graph& graph)
    : num_nodes_(graph.num_dst()),
      num_edges_(graph.num_edges()),
      for_each_([graph](const Visitor& visit) { visit({0, 0, graph}); }) {
  check_square("partition", graph.structure());
}

RowBlocks::RowBlocks(const GraphStore& store)
    : num_nodes_(store.info().num_dst),
      num_edges_(store.info().num_edges),
      for_each_([store](const Visitor& visit) {
        const std::int64_t count = store.info().num_dst;
        std::int64_t begin = 0;
        do {
          const std::int64_t end = count > 0 ? store.end_of_rows(begin, kBlockBytes) : 0;
          visit({begin, store.first_edge(begin), store.rows(begin, end)});
          begin = end;
        } while (begin < count);
      }) {
  require(store.info().num_src == num_nodes_, "partition",
          "the graph must be square, found {} sources and {} destinations", store.info().num_src,
          num_nodes_);
}

// A sum of the rows' hashes, so that it does not depend on where the blocks end.
std::uint64_t RowBlocks::fingerprint() const {
  std::uint64_t total = 0;
  for_each([&](const Block& block) {
    const CsrView csr(block.rows.structure());
    total = parallel_reduce(csr.num_dst, grain_for(csr.typical_degree()), total,
                            [&](std::int64_t begin, std::int64_t end) {
                              std::uint64_t sum = 0;
                              for (std::int64_t row = begin; row < end; ++row) {
                                sum += XXH3_64bits_withSeed(csr.row(row).data(),
                                                            csr.row(row).size_bytes(),
                                                            block.first_row + row);
                              }
                              return sum;
                            });
  });
  return total;
}

}  // namespace nearhop
