#include <nearhop/engine/check.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/sampling/negatives.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/ranks.h>
#include <nearhop/graph/transforms.h>
#include <nearhop/graph/validation.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::string_view kNegativeSampler = "NegativeSampler";

Graph taken_pairs(const Graph& graph, const NegativeOptions& options) {
  if (options.kind != LinkKind::kBipartite || options.boundary != 0) {
    check_square(kNegativeSampler, graph.structure());
  }
  require(options.boundary >= 0 && options.boundary <= graph.num_dst(), kNegativeSampler,
          "boundary must be 0 to {}, found {}", graph.num_dst(), options.boundary);
  // A structure of its own, so that the caller's does not remember these steps.
  const Graph edges(graph.structure().to(Device{}));
  const bool mirrors = options.kind == LinkKind::kUndirected && !edges.is_symmetric();
  const Graph by_source = mirrors ? mirror(edges) : edges.transposed();
  return merge_duplicates(options.kind == LinkKind::kBipartite ? by_source
                                                               : with_one_loop_each(by_source));
}

// The nodes from `first` on with which a source may be paired.
class Partners {
 public:
  Partners(const CsrView& taken, std::int64_t src, std::int64_t first)
      : taken_(std::ranges::lower_bound(taken.row(src), first), taken.row(src).end()),
        first_(first),
        size_(taken.num_src - first - std::ssize(taken_)) {}

  std::int64_t size() const { return size_; }
  std::int64_t operator[](std::int64_t rank) const { return nth_missing(taken_, first_, rank); }

 private:
  std::span<const NodeId> taken_;
  std::int64_t first_;
  std::int64_t size_;
};

}  // namespace

LinkKind link_kind_of(const Graph& graph) {
  if (!graph.is_square()) return LinkKind::kBipartite;
  return graph.is_symmetric() ? LinkKind::kUndirected : LinkKind::kDirected;
}

NegativeSampler::NegativeSampler(const Graph& graph, const NegativeOptions& options)
    : options_(options),
      device_(graph.device()),
      taken_(taken_pairs(graph, options)),
      first_rank_((options.boundary > 0 ? options.boundary : graph.num_src()) + 1) {
  const CsrView taken(taken_.structure());
  parallel_each(std::ssize(first_rank_) - 1, 32, [&](std::int64_t src) {
    first_rank_[src + 1] = Partners(taken, src, first_of_pairs(src)).size();
  });
  std::inclusive_scan(first_rank_.begin(), first_rank_.end(), first_rank_.begin());
}

std::int64_t NegativeSampler::first_of_pairs(std::int64_t src) const {
  return std::max(options_.boundary, options_.kind == LinkKind::kUndirected ? src : 0);
}

template <class Rank>
EdgeList NegativeSampler::pairs_at(std::int64_t count, const Rank& rank) const {
  require(count >= 0, kNegativeSampler, "count must not be negative, found {}", count);
  const CsrView taken(taken_.structure());
  const auto pair_at = [&](std::int64_t i) {
    const std::int64_t number = rank(i);
    const std::int64_t src =
        std::ranges::upper_bound(first_rank_, number) - first_rank_.begin() - 1;
    return std::pair(src, Partners(taken, src, first_of_pairs(src))[number - first_rank_[src]]);
  };
  return to_device(make_pairs(count, pair_at), device_);
}

EdgeList NegativeSampler::pairs(std::int64_t count, RandomKey key) const {
  require(count <= 0 || num_non_edges() > 0, kNegativeSampler,
          "the graph is complete, so there is no negative pair to draw");
  return pairs_at(count, [&](std::int64_t i) { return key.below(i, num_non_edges()); });
}

EdgeList NegativeSampler::distinct_pairs(std::int64_t count, RandomKey key) const {
  require(count <= num_non_edges(), kNegativeSampler,
          "{} distinct negative pairs are wanted, but the graph has only {} non-edges", count,
          num_non_edges());
  const Shuffle ranks(num_non_edges(), key);
  return pairs_at(count, [&](std::int64_t i) { return ranks[i]; });
}

Tensor NegativeSampler::destinations(const Tensor& src, RandomKey key) const {
  const Tensor checked = checked_nodes(kNegativeSampler, "src", src, std::ssize(first_rank_) - 1);
  const auto sources = span_of(checked);
  const CsrView taken(taken_.structure());
  const auto pair_at = [&](std::int64_t i) {
    const Partners partners(taken, sources[i], options_.boundary);
    require(partners.size() > 0, kNegativeSampler,
            "node {} has an edge to every node, so there is no negative to draw for it",
            sources[i]);
    return std::pair(sources[i], partners[key.below(i, partners.size())]);
  };
  return make_pairs(std::ssize(sources), pair_at).dst.to(device_);
}

}  // namespace nearhop
