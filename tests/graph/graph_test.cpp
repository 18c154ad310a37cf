#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <numeric>
#include <thread>

#include "support/graphs.h"

namespace nearhop::test {
namespace {

Tensor indices(const Ints& entries) { return tensor_of(entries); }

Edges stably_sorted(const Edges& edges) {
  Ints order(edges.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](auto e) { return std::pair(edges.dst[e], edges.src[e]); });
  Edges sorted = edges;
  for (std::int64_t i = 0; i < edges.size(); ++i) {
    sorted.src[i] = edges.src[order[i]];
    sorted.dst[i] = edges.dst[order[i]];
    sorted.weight[i] = edges.weight[order[i]];
  }
  return sorted;
}

Edges reversed(Edges edges) {
  std::swap(edges.src, edges.dst);
  std::swap(edges.num_src, edges.num_dst);
  return edges;
}

TEST(Graph, SortsStablyAndGivesBackTheCallersOrder) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const RandomKey key(seed);
    const auto up_to = [&](std::uint64_t counter, int bits) {
      return 1 + key.below(counter, std::int64_t{1} << key.below(counter + 10, bits + 1));
    };
    const Edges edges =
        Edges::random({up_to(0, 24), up_to(1, 18)}, seed < 2 ? 300'000 : up_to(2, 14), true, seed);
    const Threads threads(seed % 2 == 0 ? 7 : 1);
    const Graph graph = edges.graph();
    ASSERT_EQ(Edges::of(graph), edges) << seed;
    ASSERT_EQ(Edges::of(graph.sorted()), stably_sorted(edges)) << seed;
    if (edges.num_src > 1 << 18) continue;
    ASSERT_EQ(Edges::of(graph.transposed()), reversed(edges)) << seed;
    ASSERT_EQ(Edges::of(graph.transposed().transposed()), edges) << seed;
    ASSERT_EQ(Edges::of(graph.transposed().sorted()), stably_sorted(reversed(edges))) << seed;
  }
}

void expect_built_and_transposed(const Edges& edges, bool is_symmetric) {
  const Graph graph = edges.graph();
  ASSERT_EQ(Edges::of(graph), edges);
  ASSERT_EQ(Edges::of(graph.sorted()), stably_sorted(edges));
  ASSERT_EQ(graph.is_symmetric(), is_symmetric);
  ASSERT_EQ(Edges::of(graph.transposed()), reversed(edges));
  ASSERT_EQ(Edges::of(graph.transposed().sorted()), stably_sorted(reversed(edges)));
}

TEST(Graph, TakesListsThatAreSortedByEitherEnd) {
  const Threads threads(3);
  for (const auto& [nodes, count] : {std::pair(9, 30), {5000, 900}, {300, 140'000}}) {
    const Edges directed = Edges::random(nodes, count, true, 0);
    const Edges by_dst = stably_sorted(Edges::of(mirror(directed.graph())));
    expect_built_and_transposed(by_dst, true);
    expect_built_and_transposed(reversed(by_dst), true);
    expect_built_and_transposed(reversed(stably_sorted(directed)), false);
    // All but one of these edges have their reverses.
    Edges nearly = by_dst;
    nearly.src.back() = nearly.dst.back() = nodes - 1;
    nearly.src[nearly.size() - 2] = 0;
    nearly.dst[nearly.size() - 2] = nodes - 1;
    expect_built_and_transposed(reversed(stably_sorted(nearly)), false);
  }
}

TEST(Graph, KnowsWhichOfAllSmallGraphsAreSymmetric) {
  for (int cells = 1; cells < 512; ++cells) {
    Edges edges = Edges::parse("", 3);
    bool is_symmetric = true;
    for (int cell = 0; cell < 9; ++cell) {
      if ((cells >> cell & 1) == 0) continue;
      edges.src.push_back(cell / 3);
      edges.dst.push_back(cell % 3);
      edges.weight.push_back(cell);
      is_symmetric = is_symmetric && (cells >> (cell % 3 * 3 + cell / 3) & 1) != 0;
    }
    expect_built_and_transposed(edges, is_symmetric);
  }
}

TEST(Graph, NoticesOneEdgeOutOfOrderWhereverItIs) {
  constexpr std::int64_t kCount = 70'000;
  for (const std::int64_t place : {1L, 2048L, 65'536L, kCount - 1}) {
    Ints src(kCount);
    std::iota(src.begin(), src.end(), 0);
    std::swap(src[place - 1], src[place]);
    const Graph graph = Graph::from_edges(indices(src), indices(Ints(kCount)), kCount);
    EXPECT_TRUE(std::ranges::is_sorted(ints(graph.structure().src()))) << place;
  }
}

TEST(Graph, StoresAPermutationOnlyIfItNeedsOne) {
  EXPECT_FALSE(graph_of("0>1 0>2 1>2 1>2", 4).edge_order().defined());
  EXPECT_EQ(graph_of("1>2 0>1", 3).edge_order().dtype(), DType::kInt32);
  EXPECT_FALSE(Graph::from_csr(indices({0, 2, 3}), indices({0, 2, 1}), 3).edge_order().defined());
}

TEST(Graph, TakesUnsortedRowsAndMixedIndexTypes) {
  const Graph graph = Graph::from_csr(indices({0, 0, 3}).to(DType::kInt32), indices({2, 0, 1}), 3,
                                      vector_of({5, 2, 3}));
  EXPECT_EQ(Edges::of(graph), Edges::parse("2>1 0>1 1>1", {3, 2}, {5, 2, 3}));
  EXPECT_EQ(ints(graph.in_degrees()), (Ints{0, 3}));
  EXPECT_EQ(Edges::of(Graph::from_edges(indices({4}).to(DType::kInt32), indices({1}))),
            Edges::parse("4>1", 5));
}

TEST(Graph, CanBeEmpty) {
  EXPECT_EQ(Edges::of(Graph().to(device()).transposed()), Edges());
  EXPECT_EQ(Edges::of(Graph::from_edges(indices({}), indices({}))), Edges());
  EXPECT_EQ(graph_of("", {0, 2}).transposed().num_src(), 2);
}

TEST(Graph, IsOutOfReachOfEditsToItsInputsAndOutputs) {
  const Tensor offsets = indices({0, 1});
  const Tensor src = indices({1}).to(DType::kInt32);
  const Tensor weight = vector_of({2});
  const Graph graph = Graph::from_csr(offsets, src, 2, weight);
  for (Tensor tensor : {offsets, src, weight, graph.weight(), Features(graph).values(),
                        graph.edges().src, graph.edges().dst}) {
    tensor.copy_from(full(tensor.spec(), 9));
  }
  EXPECT_EQ(Edges::of(graph), Edges::parse("1>0", {2, 1}, {2}));
}

TEST(Graph, SharesItsStructure) {
  const Graph graph = graph_of("1>0 0>1", 2, {1, 2});
  for (const Graph& other : {graph.unweighted(), graph.with_weight(vector_of({3, 4})),
                             graph.sorted(), graph.to(DType::kFloat64), graph.transposed()}) {
    EXPECT_EQ(&other.structure(), &graph.structure());
  }
  EXPECT_EQ(values(graph.transposed().sorted().weight()), (Values{2, 1}));
  const Graph directed = graph_of("0>1", 2);
  EXPECT_FALSE(directed.is_symmetric());
  EXPECT_EQ(&directed.transposed().structure(), &directed.transposed().structure());
}

TEST(Graph, TransposingTwiceLeadsBackToTheOriginal) {
  const Edges edges = Edges::random({30, 20}, 200, true, 0);
  Graph graph = edges.graph();
  const Graph once = graph.transposed();
  EXPECT_EQ(&once.transposed().csr_weight(), &graph.csr_weight());
  EXPECT_EQ(&once.unweighted().transposed().structure(), &graph.structure());
  graph = Graph();
  EXPECT_EQ(Edges::of(once.transposed()), edges);
}

TEST(Memo, AForkedChildDoesNotWaitForAThreadThatItLacks) {
  const Memo memo;
  std::latch started(1);
  std::latch forked(1);
  const std::jthread maker([&] {
    memo.get("value", [&] {
      started.count_down();
      forked.wait();
      return 1;
    });
  });
  started.wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(memo.get("value", [] { return 2; }));
  }
  forked.count_down();
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(::testing::ExitedWithCode(2)(status));
  EXPECT_EQ(memo.get("value", [] { return 3; }), 1);
}

TEST(Graph, FreesAllThatItRemembered) {
  const std::int64_t before = memory_use(device()).used_bytes;
  {
    const Graph graph = graph_of("1>0 0>1", 2, {1, 2});
    gcn_normalize(graph.unweighted(), {.add_self_loops = false})
        .transposed()
        .transposed()
        .to(DType::kFloat64);
    replace_self_loops(graph);
    replace_self_loops(graph.sorted());
    spmm(graph.transposed(), vector_of({1, 2}), {.tuning = {.source_block = 1, .schedule = true}});
  }
  EXPECT_EQ(memory_use(device()).used_bytes, before);
}

TEST(Graph, CanBeSharedBetweenThreads) {
  const Edges edges = Edges::with_hubs(3000, false, 1);
  const Tensor x = random_normal({{3000, 16}}, RandomKey(0)).to(device());
  const auto propagate = [&](const Graph& graph) {
    return spmm(gcn_normalize(graph).transposed(), x, {.tuning = {.schedule = true}});
  };
  const Graph shared = edges.graph();
  std::vector<Tensor> results(6);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensor& result : results) threads.emplace_back([&] { result = propagate(shared); });
  }
  for (const Tensor& result : results) EXPECT_TRUE(same_bits(result, propagate(edges.graph())));
}

TEST(Graph, NamesThePositionOfABadIndex) {
  for (const std::int64_t bad : {3L, -1L, 1L << 32}) {
    const std::string found = "[1] is " + std::to_string(bad);
    EXPECT_THAT([&] { Graph::from_edges(indices({0, bad}), indices({0, 0}), 3); },
                refuses("src" + found));
    EXPECT_THAT([&] { Graph::from_edges(indices({0, 0}), indices({0, bad}), 3); },
                refuses("dst" + found));
    EXPECT_THAT([&] { Graph::from_csr(indices({0, 2}), indices({0, bad}), 3); },
                refuses("src" + found));
  }
  EXPECT_THAT([] { Graph::from_edges(indices({1L << 32}), indices({0})); }, refuses("src[0]"));
}

TEST(Graph, RefusesInconsistentArrays) {
  const auto from_offsets = [](const Ints& offsets) {
    return [=] { Graph::from_csr(indices(offsets), indices({0, 0}), 1); };
  };
  EXPECT_THAT(from_offsets({0, 2, 1, 2}), refuses("offsets[2] is 1"));
  EXPECT_THAT(from_offsets({1, 2}), refuses("offsets[0] must be 0"));
  EXPECT_THAT(from_offsets({0, 3}), refuses("offsets[1] must be the number of edges, 2"));
  EXPECT_THAT(from_offsets({}), refuses("offsets is empty"));
  const Tensor one = indices({0});
  EXPECT_THAT([&] { Graph::from_edges(one, indices({0, 0})); }, refuses("dst has 2"));
  EXPECT_THAT([&] { Graph::from_edges(vector_of({0}), one); }, refuses("found float32[1]"));
  EXPECT_THAT([&] { Graph::from_edges(one, one, 1L << 31); }, refuses("node count"));
  EXPECT_THAT([&] { Graph::from_edges(one, one, 1, vector_of({1, 2})); },
              refuses("weight must be"));
  EXPECT_THAT([&] { Graph::from_edges(one, one, 1, leaf(vector_of({1}))); }, refuses("constants"));
}

}  // namespace
}  // namespace nearhop::test
