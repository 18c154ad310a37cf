#include <nearhop/datasets/id_list.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/input_graph.h>

namespace nearhop {
namespace {

void require_edges(const GraphSize& size) {
  require(size.num_edges > 0, "embed", "expected some edges, found none in the input");
}

// Only a block of the store's ids is resident at a time.
Ids ids_of(const GraphStore& store, std::span<const NodeId> nodes) {
  constexpr std::int64_t kBlockBytes = 1 << 20;
  IdList list;
  for (auto node = nodes.begin(); node != nodes.end();) {
    const std::int64_t begin = *node;
    const Ids block = store.ids(begin, store.end_of_ids(begin, kBlockBytes));
    for (; node != nodes.end() && *node < begin + block.size(); ++node) {
      list.add(block[*node - begin], block.side(*node - begin));
    }
  }
  return std::move(list).finish(store.info().is_bipartite);
}

}  // namespace

InputGraph::InputGraph(BuiltGraph built, Pairing pairing, InputSummary summary)
    : held_(std::move(built)),
      summary_(std::move(summary)),
      size_{held_.graph.num_dst(), held_.graph.num_edges(), held_.graph.is_weighted(),
            pairing == Pairing::kDirected},
      is_bipartite_(held_.ids.is_bipartite()),
      id_bytes_(held_.ids.text_bytes()) {
  require_edges(size_);
}

InputGraph::InputGraph(const GraphStore& store, InputSummary summary)
    : store_(store),
      held_{{}, {}, store.info().counts},
      summary_(std::move(summary)),
      size_{store.info().num_dst, store.info().num_edges, store.info().is_weighted,
            store.info().pairing == Pairing::kDirected},
      is_bipartite_(store.info().is_bipartite),
      id_bytes_(store.info().id_bytes) {
  require_edges(size_);
}

InputGraph InputGraph::part(const Ranks& ranks, const Partition& partition) const {
  InputGraph part = *this;
  part.ranks_ = &ranks;
  part.held_.graph = load_part(ranks, store(), partition).graph;
  part.held_.ids = ids_of(store(), part.own_nodes());
  part.store_.reset();
  return part;
}

const GraphStore& InputGraph::store() const {
  if (!store_) fail<Error>("embed", "expected a graph in a store");
  return *store_;
}

std::span<const NodeId> InputGraph::own_nodes() const {
  if (!held_.graph.is_part()) return {};
  const Halo& halo = halo_of(held_.graph);
  return std::span(halo.nodes().data<NodeId>(), halo.num_own());
}

void InputGraph::load() {
  if (!store_) return;
  held_ = {store_->graph(), store_->ids(), held_.counts};
  store_.reset();
}

SparseMatrix InputGraph::matrix() const {
  return store_ ? SparseMatrix(*store_) : SparseMatrix(held_.graph);
}

Ids InputGraph::ids(std::int64_t begin, std::int64_t end) const {
  return store_ ? store_->ids(begin, end) : held_.ids.slice(begin, end);
}

std::vector<std::int64_t> InputGraph::degrees(std::int64_t begin, std::int64_t end) const {
  const Graph graph = store_ ? store_->rows(begin, end) : held_.graph;
  const CsrView csr(graph.structure());
  std::vector<std::int64_t> degrees(end - begin);
  for (std::int64_t i = 0; i < end - begin; ++i) degrees[i] = csr.degree(store_ ? i : begin + i);
  return degrees;
}

}  // namespace nearhop
