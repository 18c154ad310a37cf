#include "support/reference.h"

namespace nearhop::test {
namespace {

TEST(Transforms, MirrorAppendsReversesButNotOfLoops) {
  EXPECT_EQ(Edges::of(mirror(graph_of("2>1 1>1 0>2", 4, {1, 2, 3}))),
            Edges::parse("2>1 1>1 0>2 1>2 2>0", 4, {1, 2, 3, 1, 3}));
}

TEST(Transforms, MergeCombinesWeights) {
  const Graph graph = graph_of("1>0 0>1 1>0 2>0", {3, 2}, {2, 7, -3, 1});
  EXPECT_EQ(Edges::of(merge_duplicates(graph)), Edges::parse("1>0 2>0 0>1", {3, 2}, {-1, 1, 7}));
  EXPECT_EQ(values(merge_duplicates(graph, Merge::kMax).weight()), (Values{2, 1, 7}));
  EXPECT_FALSE(merge_duplicates(graph.unweighted()).is_weighted());
}

TEST(Transforms, ListingOneDirectionOrBothIsTheSameUndirectedGraph) {
  const Edges expected = Edges::parse("0>0 1>0 0>1", 2, {1, 1, 1});
  EXPECT_EQ(Edges::of(to_undirected(graph_of("0>0 0>1 1>0", 2, {1, 1, 1}))), expected);
  EXPECT_EQ(Edges::of(to_undirected(graph_of("0>0 0>1", 2, {1, 1}))), expected);
}

TEST(Transforms, AddsAndRemovesLoops) {
  const Graph graph = graph_of("1>1 1>0", 2);
  EXPECT_EQ(Edges::of(add_self_loops(graph)), Edges::parse("1>1 1>0 0>0 1>1", 2));
  EXPECT_EQ(values(add_self_loops(graph, 2).weight()), (Values{1, 1, 2, 2}));
  EXPECT_EQ(Edges::of(remove_self_loops(graph_of("1>1 1>0 0>0 0>1", 3, {1, 2, 3, 4}))),
            Edges::parse("1>0 0>1", 3, {2, 4}));
}

// The edges that are not loops, or all of them, and then a loop of weight 1 for the first nodes.
Edges with_loops_appended(const Edges& edges, bool keeps_old, std::int64_t num_loops) {
  Edges result{.num_src = edges.num_src, .num_dst = edges.num_dst};
  for (std::int64_t e = 0; e < edges.size() + num_loops; ++e) {
    const bool is_old = e < edges.size();
    if (is_old && !keeps_old && edges.src[e] == edges.dst[e]) continue;
    result.src.push_back(is_old ? edges.src[e] : e - edges.size());
    result.dst.push_back(is_old ? edges.dst[e] : e - edges.size());
    if (!edges.weight.empty()) result.weight.push_back(is_old ? edges.weight[e] : 1);
  }
  return result;
}

void expect_same_graph(const Graph& graph, const Edges& expected) {
  EXPECT_EQ(Edges::of(graph), expected);
  EXPECT_EQ(Edges::of(graph.sorted()), Edges::of(expected.graph().sorted()));
}

TEST(Transforms, LoopsGoInTheirPlacesInShortRowsAndLong) {
  for (const auto& [nodes, count] : {std::pair(5, 3), {60, 900}, {40'000, 50'000}}) {
    const Graph shuffled = Edges::random(nodes, count, true, 0).graph();
    for (const Graph& graph : {shuffled, shuffled.sorted(), remove_self_loops(shuffled)}) {
      const Edges edges = Edges::of(graph);
      expect_same_graph(add_self_loops(graph), with_loops_appended(edges, true, nodes));
      expect_same_graph(remove_self_loops(graph), with_loops_appended(edges, false, 0));
    }
  }
}

TEST(Transforms, OnlyNodesOnBothSidesHaveTheirLoopsReplaced) {
  for (const NodeCounts counts : {NodeCounts(40, 25), NodeCounts(25, 40)}) {
    const Edges edges = Edges::random(counts, 500, false, 0);
    expect_same_graph(replace_self_loops(edges.graph()).graph,
                      with_loops_appended(edges, false, 25));
  }
}

TEST(Transforms, UndirectedIsTheMirrorMerged) {
  const Graph directed = Edges::random(90, 700, true, 0).graph();
  for (const Graph& graph : {directed, directed.unweighted(), mirror(directed).unweighted()}) {
    EXPECT_EQ(Edges::of(to_undirected(graph)),
              Edges::of(merge_duplicates(mirror(graph), Merge::kMax)));
  }
}

TEST(Transforms, EqualSourcesInNeighbouringRowsAreNotDuplicates) {
  const Graph graph = graph_of("1>0 1>2 1>3", 4);
  EXPECT_EQ(Edges::of(merge_duplicates(graph)), Edges::of(graph));
  EXPECT_EQ(Edges::of(merge_duplicates(graph_of("1>0 1>2 1>2 1>3", 4))), Edges::of(graph));
}

TEST(Transforms, SubgraphRenumbersInTheOrderGiven) {
  const Graph graph = graph_of("3>1 0>1 1>3 2>3 3>3", 5, {1, 2, 3, 4, 5});
  EXPECT_EQ(Edges::of(subgraph(graph, tensor_of(Ints{3, 4, 1}))),
            Edges::parse("0>2 2>0 0>0", 3, {1, 3, 5}));
  EXPECT_THAT([&] { subgraph(graph, tensor_of(Ints{1, 1})); }, refuses("nodes[1] repeats node 1"));
  EXPECT_THAT([&] { subgraph(graph, tensor_of(Ints{5})); }, refuses("nodes[0] is 5"));
}

Edges edges_among(const Edges& all, const Ints& nodes) {
  Ints new_id(all.num_dst, -1);
  for (std::int64_t i = 0; i < std::ssize(nodes); ++i) new_id[nodes[i]] = i;
  Edges result{.num_src = std::ssize(nodes), .num_dst = std::ssize(nodes)};
  for (std::int64_t e = 0; e < all.size(); ++e) {
    if (new_id[all.dst[e]] < 0 || new_id[all.src[e]] < 0) continue;
    result.src.push_back(new_id[all.src[e]]);
    result.dst.push_back(new_id[all.dst[e]]);
    if (!all.weight.empty()) result.weight.push_back(all.weight[e]);
  }
  return result;
}

TEST(Transforms, SubgraphIsRightForFewNodesAndForManyInAnyOrder) {
  for (const auto& [num_nodes, count] : {std::pair(400, 60'001), {20'000, 30'003}}) {
    const Graph shuffled = Edges::random(num_nodes, count, true, 0).graph();
    for (const Graph& graph : {shuffled, shuffled.sorted(), shuffled.unweighted()}) {
      const Edges all = Edges::of(graph);
      for (const std::int64_t size : {0, num_nodes / 64, num_nodes * 3 / 4, num_nodes}) {
        Ints nodes = ints(random_permutation(num_nodes, RandomKey(size)).narrow(0, 0, size));
        expect_same_graph(subgraph(graph, tensor_of(nodes)), edges_among(all, nodes));
        std::ranges::sort(nodes);
        expect_same_graph(subgraph(graph, tensor_of(nodes)), edges_among(all, nodes));
      }
    }
  }
}

TEST(Transforms, SubgraphMayLoseEveryEdgeIntoItsNodes) {
  const Graph none = subgraph(graph_of("1>2 1>0", 3, {1, 2}), tensor_of(Ints{0, 2}));
  EXPECT_EQ(ints(none.in_degrees()), (Ints{0, 0}));
  EXPECT_EQ(none.num_edges(), 0);
}

TEST(Transforms, ThoseThatNeedASquareGraphSaySo) {
  const Graph graph = graph_of("0>1", {1, 2});
  for (const auto transform : {mirror, to_undirected, remove_self_loops}) {
    EXPECT_THAT([&] { transform(graph); }, refuses("must be square"));
  }
  EXPECT_THAT([&] { gcn_normalize(graph); }, refuses("must be square"));
}

TEST(Transforms, ObeyTheirAlgebraOnRandomGraphs) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Graph graph = Edges::random(50 + 300 * seed, 8000 * seed, true, seed).graph();
    const Tensor x =
        random_normal({{graph.num_src()}, DType::kFloat64}, RandomKey(seed)).to(device());
    const auto times_x = [&](const Graph& a) { return values(spmm(a, x)); };
    const Graph simple = remove_self_loops(graph);
    EXPECT_TRUE(close(times_x(merge_duplicates(graph)), times_x(graph)));
    EXPECT_TRUE(close(times_x(add_self_loops(graph)), reference::add(times_x(graph), values(x))));
    EXPECT_TRUE(close(times_x(mirror(graph)),
                      reference::add(times_x(graph), times_x(simple.transposed()))));
    EXPECT_TRUE(to_undirected(graph).is_symmetric());
    EXPECT_EQ(Edges::of(remove_self_loops(add_self_loops(simple))), Edges::of(simple));
  }
}

Values propagate(const Graph& graph, const Values& x) { return values(spmm(graph, vector_of(x))); }

TEST(GcnNormalize, UsesInDegreesAtBothEnds) {
  EXPECT_TRUE(close(propagate(gcn_normalize(graph_of("0>1", 2)), {1, 0}), {1, 0.70711}));
}

TEST(GcnNormalize, KeepsTheLastOfANodesLoops) {
  EXPECT_TRUE(close(propagate(gcn_normalize(graph_of("0>0 0>1 1>0", 2, {3, 1, 1})), {1, 0}),
                    {0.75, 0.35355}));
  EXPECT_TRUE(close(propagate(gcn_normalize(graph_of("0>0 0>1 1>0 0>0", 2, {9, 1, 1, 3})), {1, 0}),
                    {0.75, 0.35355}));
}

TEST(GcnNormalize, ImprovedDoublesNewLoopsOnlyInAWeightedGraph) {
  const Graph graph = graph_of("0>1", 2, {1});
  EXPECT_TRUE(close(propagate(gcn_normalize(graph, {.improved = true}), {0, 1}), {0, 2.0 / 3}));
  EXPECT_TRUE(
      close(propagate(gcn_normalize(graph.unweighted(), {.improved = true}), {0, 1}), {0, 0.5}));
}

TEST(GcnNormalize, ADegreeOfZeroGivesZerosAndANegativeOneIsRefused) {
  const Tensor x = leaf(vector_of({1, 1}));
  const Tensor out = spmm(gcn_normalize(graph_of("0>1", 2, {-1})), x);
  sum(out).backward();
  EXPECT_EQ(values(out), (Values{1, 0}));
  EXPECT_EQ(values(x.grad()), (Values{1, 0}));
  EXPECT_THAT([] { gcn_normalize(graph_of("0>1", 2, {-2})); }, refuses("into node 1 sum to -1"));
}

TEST(GcnNormalize, IsComputedOncePerGraphAndOptions) {
  const Graph graph = graph_of("1>0 0>1", 2);
  const Graph scaled = gcn_normalize(graph);
  EXPECT_EQ(&gcn_normalize(graph.sorted()).csr_weight(), &scaled.csr_weight());
  EXPECT_EQ(&gcn_normalize(graph.with_weight(vector_of({2, 3}))).structure(), &scaled.structure());
  EXPECT_EQ(gcn_normalize(graph, {.add_self_loops = false}).num_edges(), 2);
  EXPECT_EQ(gcn_normalize(graph, {.dtype = DType::kFloat64}).weight().dtype(), DType::kFloat64);
}

TEST(RowNormalize, MakesRowsSumToOneOrZero) {
  const Graph graph = graph_of("0>1 2>1 0>2 1>2", 3, {1, 3, 2, -2});
  EXPECT_EQ(values(row_normalize(graph).weight()), (Values{0.25, 0.75, 0, 0}));
  EXPECT_EQ(values(mean_normalize(graph).weight()), (Values{0.5, 1.5, 1, -1}));
}

TEST(Features, GoBetweenDenseAndSparse) {
  const Tensor dense = matrix_of({0, 2, 0, 0, 0, 0, -1, 0, 3}, 3);
  const Features sparse = Features::sparse_from(dense);
  EXPECT_EQ(values(sparse.values()), (Values{2, -1, 3}));
  EXPECT_TRUE(same_bits(sparse.to_dense(), dense));
  EXPECT_EQ(values(Features(graph_of("1>0 1>0", {2, 1})).to_dense()), (Values{0, 2}));
}

}  // namespace
}  // namespace nearhop::test
