#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/sampling/negatives.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/transforms.h>
#include <nearhop/jobs/evaluate/evaluate.h>
#include <nearhop/jobs/evaluate/vectors.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/metrics/metrics.h>
#include <nearhop/ops/pairs/pairs.h>

namespace nearhop {
namespace {

// At least this many pairs that are not links, so that few links do not make a noisy score.
constexpr std::int64_t kMinNegatives = 10'000;

// Each link both ways, once, between the numbers of the ids.
Graph links_of(const NamedGraph& named) {
  const Graph unweighted(named.graph.to(Device{}).shared_structure(), Tensor());
  const std::int64_t first_dst = named.first_dst_id();
  if (first_dst == 0 && unweighted.is_square() && unweighted.num_dst() == named.ids.size()) {
    return to_undirected(remove_self_loops(unweighted));
  }
  const EdgeList edges = unweighted.edges();
  const auto src = span_of(edges.src);
  const auto dst = span_of(edges.dst);
  const EdgeList ends = make_pairs(
      std::ssize(src), [&](std::int64_t e) { return std::pair(src[e], first_dst + dst[e]); });
  return to_undirected(remove_self_loops(Graph::from_edges(ends.src, ends.dst, named.ids.size())));
}

std::vector<std::int64_t> rows_of(const RowsById& by_id, const Ids& ids) {
  std::vector<std::int64_t> rows(ids.size());
  for (std::int64_t node = 0; node < ids.size(); ++node) {
    const auto row = by_id.find(ids[node], ids.side(node));
    if (!row) fail(kEvaluate, "'{}' has no vector, so these edges were not embedded", ids[node]);
    rows[node] = *row;
  }
  return rows;
}

// For each of `ids`: its place in `rows`, or -1.
std::vector<NodeId> places_of(const Ids& ids, const RowsById& by_id,
                              const std::vector<std::int64_t>& rows, std::int64_t num_rows) {
  std::vector<NodeId> by_row(num_rows, -1);
  for (NodeId place = 0; place < std::ssize(rows); ++place) by_row[rows[place]] = place;
  std::vector<NodeId> places(ids.size(), -1);
  parallel_each(ids.size(), 32, [&](std::int64_t node) {
    if (const auto row = by_id.find(ids[node], ids.side(node))) places[node] = by_row[*row];
  });
  return places;
}

EdgeList each_pair_once(const Graph& links) {
  const CsrView csr(links.structure());
  std::vector<NodeId> src;
  std::vector<NodeId> dst;
  src.reserve(csr.num_edges / 2);
  dst.reserve(csr.num_edges / 2);
  for (NodeId node = 0; node < csr.num_dst; ++node) {
    for (const NodeId other : csr.row(node)) {
      if (other > node) break;
      src.push_back(other);
      dst.push_back(node);
    }
  }
  return {Tensor::of(src), Tensor::of(dst)};
}

// The links of `held_out` that are new, as `seen` numbers them. Counts the others.
EdgeList new_links(const NamedGraph& held_out, const Graph& seen,
                   const std::vector<NodeId>& numbers, LinkScores& counts) {
  const EdgeList links = each_pair_once(links_of(held_out));
  const auto all_src = span_of(links.src);
  const auto all_dst = span_of(links.dst);
  const CsrView known(seen.structure());
  std::vector<NodeId> src;
  std::vector<NodeId> dst;
  for (std::size_t e = 0; e < all_src.size(); ++e) {
    const NodeId from = numbers[all_src[e]];
    const NodeId to = numbers[all_dst[e]];
    if (from < 0 || to < 0) {
      ++counts.num_unknown;
    } else if (std::ranges::binary_search(known.row(to), from)) {
      ++counts.num_seen;
    } else {
      src.push_back(from);
      dst.push_back(to);
    }
  }
  return {Tensor::of(src), Tensor::of(dst)};
}

}  // namespace

LinkScores score_links(const IdVectors& embedding, const NamedGraph& seen,
                       const NamedGraph& held_out, std::uint64_t seed) {
  const Ids& ids = seen.ids;
  require(ids.is_bipartite() == held_out.ids.is_bipartite(), kEvaluate,
          "the edges and the held-out edges must both be bipartite, or neither");
  const RowsById by_id(embedding);
  require(ids.is_bipartite() != embedding.sides.empty(), kEvaluate,
          "the embedding is {0}bipartite, so the edges must {0}be read as bipartite",
          ids.is_bipartite() ? "not " : "");
  const std::vector<std::int64_t> rows = rows_of(by_id, ids);
  const Tensor vectors = unit_vectors(gather(embedding.vectors, Tensor::of(rows)));
  const Graph known = links_of(seen);
  LinkScores scores;
  const EdgeList links = new_links(
      held_out, known, places_of(held_out.ids, by_id, rows, embedding.vectors.rows()), scores);
  scores.num_links = links.src.numel();
  require(
      scores.num_links > 0, kEvaluate,
      "no held-out link is left to score: the embedding saw {}, and {} name an id that it lacks",
      scores.num_seen, scores.num_unknown);

  const EdgeList old = each_pair_once(known);
  const NegativeSampler sampler(
      Graph::from_edges(joined({old.src, links.src}), joined({old.dst, links.dst}), ids.size()),
      {LinkKind::kUndirected, ids.is_bipartite() ? ids.num_sources() : 0});
  const EdgeList others = sampler.pairs(std::max(scores.num_links, kMinNegatives), RandomKey(seed));
  const Tensor src = joined({links.src, others.src});
  const Tensor dst = joined({links.dst, others.dst});
  std::vector<float> is_link(src.numel());
  std::fill_n(is_link.begin(), scores.num_links, 1.0F);
  const Tensor targets = Tensor::of(is_link);
  const Tensor degrees = known.in_degrees().to(DType::kFloat64);
  scores.auc = roc_auc(pair_dot(vectors, vectors, src, dst), targets);
  scores.degree_auc = roc_auc(mul(gather(degrees, src), gather(degrees, dst)), targets);
  return scores;
}

}  // namespace nearhop
