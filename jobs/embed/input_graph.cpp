#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/input_graph.h>

namespace nearhop {
namespace {

void require_edges(const GraphSize& size) {
  require(size.num_edges > 0, "embed", "expected some edges, found none in the input");
}

}  // namespace

InputGraph::InputGraph(BuiltGraph built, Pairing pairing, InputSummary summary)
    : whole_(std::move(built)),
      summary_(std::move(summary)),
      size_{whole_.graph.num_dst(), whole_.graph.num_edges(), whole_.graph.is_weighted(),
            pairing == Pairing::kDirected},
      is_bipartite_(whole_.ids.is_bipartite()),
      id_bytes_(whole_.ids.text_bytes()) {
  require_edges(size_);
}

InputGraph::InputGraph(const GraphStore& store, InputSummary summary)
    : store_(store),
      whole_{{}, {}, store.info().counts},
      summary_(std::move(summary)),
      size_{store.info().num_dst, store.info().num_edges, store.info().is_weighted,
            store.info().pairing == Pairing::kDirected},
      is_bipartite_(store.info().is_bipartite),
      id_bytes_(store.info().id_bytes) {
  require_edges(size_);
}

void InputGraph::load() {
  if (!store_) return;
  whole_ = {store_->graph(), store_->ids(), whole_.counts};
  store_.reset();
}

SparseMatrix InputGraph::matrix() const {
  return store_ ? SparseMatrix(*store_) : SparseMatrix(whole_.graph);
}

Ids InputGraph::ids(std::int64_t begin, std::int64_t end) const {
  return store_ ? store_->ids(begin, end) : whole_.ids.slice(begin, end);
}

std::vector<std::int64_t> InputGraph::degrees(std::int64_t begin, std::int64_t end) const {
  const Graph graph = store_ ? store_->rows(begin, end) : whole_.graph;
  const CsrView csr(graph.structure());
  std::vector<std::int64_t> degrees(end - begin);
  for (std::int64_t i = 0; i < end - begin; ++i) degrees[i] = csr.degree(store_ ? i : begin + i);
  return degrees;
}

}  // namespace nearhop
