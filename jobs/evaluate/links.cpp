#include <nearhop/engine/check.h>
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
  const EdgeList edges = named.graph.to(Device{}).edges();
  const auto src = span_of(edges.src);
  const auto dst = span_of(edges.dst);
  const std::int64_t first_dst = named.first_dst_id();
  const EdgeList ends = make_pairs(
      std::ssize(src), [&](std::int64_t e) { return std::pair(src[e], first_dst + dst[e]); });
  return to_undirected(remove_self_loops(Graph::from_edges(ends.src, ends.dst, named.ids.size())));
}

Tensor vectors_of(const IdVectors& embedding, const Ids& ids) {
  const RowsById by_id(embedding);
  require(ids.is_bipartite() != embedding.sides.empty(), kEvaluate,
          "the embedding is {0}bipartite, so the edges must {0}be read as bipartite",
          ids.is_bipartite() ? "not " : "");
  std::vector<std::int64_t> rows(ids.size());
  for (std::int64_t node = 0; node < ids.size(); ++node) {
    const auto row = by_id.find(ids[node], ids.side(node));
    if (!row) fail(kEvaluate, "'{}' has no vector, so these edges were not embedded", ids[node]);
    rows[node] = *row;
  }
  return unit_vectors(gather(embedding.vectors, Tensor::of(rows)));
}

// The links of `held_out` that are new, as `seen` numbers them. Counts the others.
EdgeList new_links(const NamedGraph& held_out, const Graph& seen, const Ids& seen_ids,
                   LinkScores& counts) {
  std::vector<NodeId> numbers(held_out.ids.size());
  for (std::int64_t node = 0; node < held_out.ids.size(); ++node) {
    numbers[node] = seen_ids.find(held_out.ids[node], held_out.ids.side(node)).value_or(-1);
  }
  const Graph links = links_of(held_out);
  const CsrView csr(links.structure());
  const CsrView known(seen.structure());
  std::vector<NodeId> src;
  std::vector<NodeId> dst;
  for (std::int64_t node = 0; node < csr.num_dst; ++node) {
    for (const NodeId other : csr.row(node)) {
      if (other > node) break;
      if (numbers[node] < 0 || numbers[other] < 0) {
        ++counts.num_unknown;
      } else if (std::ranges::binary_search(known.row(numbers[node]), numbers[other])) {
        ++counts.num_seen;
      } else {
        src.push_back(numbers[other]);
        dst.push_back(numbers[node]);
      }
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
  const Tensor vectors = vectors_of(embedding, ids);
  const Graph known = links_of(seen);
  LinkScores scores;
  const EdgeList links = new_links(held_out, known, ids, scores);
  scores.num_links = links.src.numel();
  require(
      scores.num_links > 0, kEvaluate,
      "no held-out link is left to score: the embedding saw {}, and {} name an id that it lacks",
      scores.num_seen, scores.num_unknown);

  const EdgeList old = known.edges();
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
