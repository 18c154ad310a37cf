#include <nearhop/engine/check.h>
#include <nearhop/graph/sampling/negatives.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/ranks.h>
#include <nearhop/graph/validation.h>

namespace nearhop {
namespace {

constexpr std::string_view kTripleSampler = "TripleSampler";

std::uint64_t key_of(NodeId end, NodeId relation) {
  return static_cast<std::uint64_t>(end) << 32U | static_cast<std::uint64_t>(relation);
}

Tensor checked_relations(const Tensor& relation, std::int64_t count) {
  const Tensor given = index_vector(kTripleSampler, "relation", relation).to(Device{});
  require(given.numel() == count, kTripleSampler,
          "relation must have an entry for each of {} triples, found {}", count, given.numel());
  check_nodes(kTripleSampler, "relation", given, kMaxNodes, "relation");
  return given.to(DType::kInt32);
}

}  // namespace

TripleSampler::TripleSampler(const Graph& graph, const Tensor& relation)
    : counts_(graph.num_src(), graph.num_dst()), device_(graph.device()) {
  const Tensor checked = checked_relations(relation, graph.num_edges());
  const auto relations = span_of(checked);
  const auto index_of = [&](std::span<const NodeId> ends, std::span<const NodeId> others) {
    std::vector<std::pair<std::uint64_t, NodeId>> triples(ends.size());
    for (std::size_t e = 0; e < ends.size(); ++e)
      triples[e] = {key_of(ends[e], relations[e]), others[e]};
    std::ranges::sort(triples);
    triples.erase(std::ranges::unique(triples).begin(), triples.end());
    Index index;
    for (const auto& [key, other] : triples) {
      index.keys.push_back(key);
      index.others.push_back(other);
    }
    return index;
  };
  const EdgeList edges = to_device(graph.edges(), Device{});
  heads_ = index_of(span_of(edges.dst), span_of(edges.src));
  tails_ = index_of(span_of(edges.src), span_of(edges.dst));
}

EdgeList TripleSampler::corrupt(const EdgeList& ends, const Tensor& relation, RandomKey key,
                                Corrupt which) const {
  const EdgeList given = checked_pairs(kTripleSampler, "ends", ends, counts_);
  const Tensor checked = checked_relations(relation, given.src.numel());
  const auto heads = span_of(given.src);
  const auto tails = span_of(given.dst);
  const auto relations = span_of(checked);
  const auto others_of = [](const Index& index, NodeId end, NodeId type) {
    const auto found = std::ranges::equal_range(index.keys, key_of(end, type));
    return std::span(index.others).subspan(found.begin() - index.keys.begin(), found.size());
  };
  const auto pair_at = [&](std::int64_t i) -> std::pair<std::int64_t, std::int64_t> {
    const auto true_heads = others_of(heads_, tails[i], relations[i]);
    const auto true_tails = others_of(tails_, heads[i], relations[i]);
    const std::int64_t num_heads =
        which == Corrupt::kTail ? 0 : counts_.num_src - std::ssize(true_heads);
    const std::int64_t num_tails =
        which == Corrupt::kHead ? 0 : counts_.num_dst - std::ssize(true_tails);
    require(num_heads + num_tails > 0, kTripleSampler,
            "triple {} ({}, {}, {}) cannot be made false: every replacement is in the graph", i,
            heads[i], relations[i], tails[i]);
    if (num_tails == 0 || (num_heads > 0 && key.below(2 * i, 2) == 0)) {
      return {nth_missing(true_heads, 0, key.below(2 * i + 1, num_heads)), tails[i]};
    }
    return {heads[i], nth_missing(true_tails, 0, key.below(2 * i + 1, num_tails))};
  };
  return to_device(make_pairs(std::ssize(heads), pair_at), device_);
}

}  // namespace nearhop
