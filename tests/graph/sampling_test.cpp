#include <nearhop/graph/sampling/neighbors.h>

#include <map>
#include <numeric>
#include <set>

#include "support/graphs.h"

namespace nearhop::test {
namespace {

constexpr std::int64_t kDraws = 60000;

Tensor nodes_of(const Ints& nodes) { return Tensor::of(nodes); }
Tensor repeated(std::int64_t node, std::int64_t count) { return nodes_of(Ints(count, node)); }

// For each destination of the first block, the graph's numbers of its edges.
std::vector<Ints> edges_by_row(const Sample& sample) {
  std::vector<Ints> rows(sample.blocks[0].num_dst());
  const Ints dst = ints(sample.blocks[0].edges().dst);
  const Ints ids = ints(sample.edge_ids[0]);
  for (std::size_t e = 0; e < ids.size(); ++e) rows[dst[e]].push_back(ids[e]);
  for (Ints& row : rows) std::ranges::sort(row);
  return rows;
}

std::map<Ints, double> tally(const Graph& graph, int fanout, SampleOptions options = {}) {
  options.edge_ids = true;
  std::map<Ints, double> counts;
  for (const Ints& row :
       edges_by_row(sample_neighbors(graph, repeated(0, kDraws), {fanout}, 1, options))) {
    ++counts[row];
  }
  return counts;
}

void expect_valid(const Edges& edges, const Ints& seeds, const std::vector<int>& fanouts,
                  bool weighted) {
  const Sample sample = sample_neighbors(edges.graph(), nodes_of(seeds), fanouts, 3,
                                         {.weighted = weighted, .edge_ids = true});
  const Ints nodes = ints(sample.nodes);
  ASSERT_EQ(sample.blocks.size(), fanouts.size());
  EXPECT_EQ(Ints(nodes.begin(), nodes.begin() + std::ssize(seeds)), seeds);
  EXPECT_EQ(nodes.size() - std::set(nodes.begin(), nodes.end()).size(),
            seeds.size() - std::set(seeds.begin(), seeds.end()).size());
  Ints degree(edges.num_dst);
  for (std::int64_t e = 0; e < edges.size(); ++e) {
    degree[edges.dst[e]] += !weighted || edges.weight[e] > 0 ? 1 : 0;
  }
  std::int64_t num_dst = std::ssize(seeds);
  for (std::size_t hop = 0; hop < fanouts.size(); ++hop) {
    const std::size_t layer = fanouts.size() - 1 - hop;
    const Edges block = Edges::of(sample.blocks[layer]);
    const Ints ids = ints(sample.edge_ids[layer]);
    ASSERT_EQ(block.num_dst, num_dst);
    std::vector<std::set<std::int64_t>> rows(num_dst);
    std::set<std::int64_t> new_sources;
    for (std::int64_t e = 0; e < block.size(); ++e) {
      ASSERT_EQ(nodes[block.src[e]], edges.src[ids[e]]);
      ASSERT_EQ(nodes[block.dst[e]], edges.dst[ids[e]]);
      ASSERT_TRUE(!weighted || edges.weight[ids[e]] > 0);
      ASSERT_TRUE(e == 0 || block.dst[e - 1] < block.dst[e] || block.src[e - 1] <= block.src[e]);
      ASSERT_TRUE(rows[block.dst[e]].insert(ids[e]).second);
      if (block.src[e] >= num_dst) new_sources.insert(block.src[e]);
    }
    for (std::int64_t row = 0; row < num_dst; ++row) {
      const std::int64_t all = degree[nodes[row]];
      ASSERT_EQ(rows[row].size(),
                fanouts[hop] < 0 ? all : std::min<std::int64_t>(all, fanouts[hop]));
    }
    num_dst += std::ssize(new_sources);
    EXPECT_EQ(block.num_src, num_dst);
  }
  EXPECT_EQ(nodes.size(), num_dst);
}

Edges with_zeros_and_no_negative_weight(Edges edges) {
  for (double& weight : edges.weight) weight = std::max(weight, 0.0);
  for (std::int64_t e = 0; e < edges.size(); e += 5) edges.weight[e] = 0;
  return edges;
}

TEST(SamplingOnTheCpu, BlocksAreNestedSortedPartsOfTheGraph) {
  const Edges hubs = with_zeros_and_no_negative_weight(Edges::with_hubs(300, true, 1));
  const Edges sparse = with_zeros_and_no_negative_weight(Edges::random(20000, 30000, true, 2));
  Ints all(300);
  std::iota(all.begin(), all.end(), 0);
  for (const bool weighted : {false, true}) {
    expect_valid(hubs, {7, 299, 7, 0}, {3, 2, 70}, weighted);
    expect_valid(hubs, all, {-1, 0, 1000}, weighted);
    expect_valid(hubs, {}, {2, 2}, weighted);
    expect_valid(sparse, Ints(sparse.dst.begin(), sparse.dst.begin() + 40), {4, 4}, weighted);
  }
}

TEST(SamplingOnTheCpu, WholeRowsAreTheSameWhateverTheirEdgesCarry) {
  const Edges edges = Edges::random(400, 20000, false, 4);
  const Ints seeds{7, 399, 7, 0, 31};
  expect_valid(edges, seeds, {-1, -1}, false);
  const auto sample = [&](const SampleOptions& options) {
    return sample_neighbors(edges.graph(), nodes_of(seeds), {-1, -1}, 0, options);
  };
  const Sample plain = sample({});
  const Sample laden = sample({.carry_weights = true, .edge_ids = true});
  EXPECT_EQ(ints(plain.nodes), ints(laden.nodes));
  for (const int layer : {0, 1}) {
    EXPECT_EQ(Edges::of(plain.blocks[layer]).src, Edges::of(laden.blocks[layer]).src);
  }
}

TEST(SamplingOnTheCpu, EachPairOfFourNeighboursIsAsLikely) {
  const Graph graph = graph_of("1>0 2>0 3>0 4>0", 5);
  std::map<Ints, double> by_seed;
  for (std::uint64_t seed = 0; seed < kDraws; ++seed) {
    Ints nodes = ints(sample_neighbors(graph, nodes_of({0}), {2}, seed).nodes);
    std::ranges::sort(nodes);
    ++by_seed[nodes];
  }
  for (const auto& counts : {by_seed, tally(graph, 2)}) {
    EXPECT_EQ(counts.size(), 6);
    for (const auto& [pair, count] : counts) EXPECT_NEAR(count, 10000, 500);
  }
}

TEST(SamplingOnTheCpu, WeightedDrawsFollowTheWeightsThatAreLeft) {
  const Values weight{1, 0, 2, 3, 4};
  const auto counts = tally(graph_of("5>0 2>0 3>0 4>0 1>0", 6, weight), 2, {.weighted = true});
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [pair, count] : counts) {
    const double a = weight[pair[0]];
    const double b = weight[pair[1]];
    EXPECT_NEAR(count, kDraws * a * b / 10 * (1 / (10 - a) + 1 / (10 - b)), 500);
  }
}

TEST(SamplingOnTheCpu, OneHugeWeightHidesNoOther) {
  auto counts = tally(graph_of("1>0 2>0 3>0", 4, {0x1p100, 1, 3}), 2, {.weighted = true});
  EXPECT_NEAR((counts[{0, 1}]), 15000, 500);
  EXPECT_NEAR((counts[{0, 2}]), 45000, 500);
}

TEST(SamplingOnTheCpu, ExcludedEdgesAreNeverTakenAndTheRestFillTheFanout) {
  const Graph graph = graph_of("1>0 2>0 2>0 3>0 4>0 5>0 0>2", 6, {1, 1, 1, 1, 1, 1, 1});
  const EdgeList exclude{nodes_of({2, 5, 2, 3}), nodes_of({0, 0, 0, 1})};
  for (const bool weighted : {false, true}) {
    auto counts = tally(graph, 2, {.weighted = weighted, .exclude = exclude});
    for (const Ints& pair : {Ints{0, 3}, Ints{0, 4}, Ints{3, 4}})
      EXPECT_NEAR(counts[pair], 20000, 600);
    EXPECT_EQ(counts.size(), 3);
    const SampleOptions options{.weighted = weighted, .edge_ids = true, .exclude = exclude};
    EXPECT_EQ(edges_by_row(sample_neighbors(graph, nodes_of({0, 2}), {-1}, 0, options)),
              (std::vector<Ints>{{0, 3, 4}, {6}}));
  }
}

TEST(SamplingOnTheCpu, CarriedWeightsAreUnbiased) {
  const Values weight{1, 0, 2, 3, 8, 5};
  const Graph graph = graph_of("6>0 2>0 3>0 4>0 1>0 5>0", 7, weight);
  for (const bool weighted : {false, true}) {
    const Sample sample = sample_neighbors(graph, repeated(0, kDraws), {3}, 0,
                                           {weighted, true, true, {nodes_of({5}), nodes_of({0})}});
    const Ints ids = ints(sample.edge_ids[0]);
    const Values carried = values(sample.blocks[0].weight());
    Values mean(weight.size());
    for (std::size_t e = 0; e < ids.size(); ++e) mean[ids[e]] += carried[e] / kDraws;
    EXPECT_TRUE(close(mean, {1, 0, 2, 3, 8, 0}, 0.01));
  }
}

TEST(SamplingOnTheCpu, AFullFanoutGivesTheWholeGraphsProducts) {
  const Graph graph =
      gcn_normalize(Edges::random(200, 900, false, 4).graph(), {.dtype = DType::kFloat64});
  const Tensor x = random_normal({{200, 3}, DType::kFloat64}, RandomKey(1));
  const Tensor seeds = nodes_of({5, 17, 5, 120});
  for (const bool weighted : {false, true}) {
    const Sample sample =
        sample_neighbors(graph, seeds, {-1, -1}, 0, {.weighted = weighted, .carry_weights = true});
    EXPECT_TRUE(
        close(values(spmm(sample.blocks[1], spmm(sample.blocks[0], gather(x, sample.nodes)))),
              values(gather(spmm(graph, spmm(graph, x)), seeds)), 1e-13));
  }
}

TEST(SamplingOnTheCpu, SageOnABlockIsItsBipartiteForm) {
  const Graph graph = Edges::random(200, 2000, true, 6).graph();
  const Graph block = sample_neighbors(graph, nodes_of({9, 3, 9, 150}), {4, 3}).blocks[0];
  const Tensor x = leaf(random_normal({{block.num_src(), 5}}, RandomKey(1)));
  const Tensor grad = random_normal({{block.num_dst(), 7}}, RandomKey(2));
  for (const Reduce aggr : {Reduce::kMean, Reduce::kSum, Reduce::kMax}) {
    const SAGEConv conv({5, 7, aggr});
    std::vector<Tensor> inputs = conv.parameters();
    inputs.push_back(x);
    const Epilogue epilogue{.addend = grad, .activation = Activation::kTanh};
    const Tensor actual = conv.on_block(block, x, epilogue);
    const Tensor expected = conv.bipartite(block, x, x.narrow(0, 0, block.num_dst()), epilogue);
    EXPECT_TRUE(close(values(actual), values(expected)));
    const auto actual_grads = gradients({&actual, 1}, {grad}, inputs);
    const auto expected_grads = gradients({&expected, 1}, {grad}, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(close(values(actual_grads[i]), values(expected_grads[i])));
    }
  }
}

TEST(SamplingOnTheCpu, ARepeatedSeedKeepsItsLoop) {
  const Sample sample = sample_neighbors(graph_of("0>0 1>0", 2), nodes_of({0, 0}), {-1});
  EXPECT_EQ(Edges::of(sample.blocks[0]), Edges::parse("0>0 2>0 1>1 2>1", {3, 2}));
}

TEST(SamplingOnTheCpu, ThreadsChangeNothingAndTheSeedDoes) {
  const Graph graph =
      with_zeros_and_no_negative_weight(Edges::random(5000, 100000, true, 5)).graph();
  const Tensor seeds = random_permutation(5000, RandomKey(0)).narrow(0, 0, 2000);
  for (const bool weighted : {false, true}) {
    const auto outermost = [&](int threads, std::uint64_t seed) {
      const Threads count(threads);
      const Sample sample = sample_neighbors(graph, seeds, {8, 8}, seed, {weighted, true});
      return std::pair(Edges::of(sample.blocks[0]), ints(sample.nodes));
    };
    const auto expected = outermost(1, 0);
    EXPECT_TRUE(outermost(2, 0) == expected);
    EXPECT_TRUE(outermost(7, 0) == expected);
    EXPECT_FALSE(outermost(2, 1) == expected);
  }
}

TEST(SamplingOnTheCpu, AGreatHubIsSampledEvenlyInLittleMemory) {
  constexpr std::int64_t kDegree = 1 << 21;
  Ints offsets(kDegree + 1, kDegree);
  offsets[0] = 0;
  std::vector<NodeId> src(kDegree);
  std::iota(src.begin(), src.end(), 0);
  const Graph star = Graph::from_csr(Tensor::of(offsets), Tensor::of(src), kDegree);
  Ints ids;
  const auto draw = [&] {
    ids = ints(sample_neighbors(star, nodes_of({0}), {8000}, 0, {.edge_ids = true}).edge_ids[0]);
  };
  EXPECT_LT(peak_growth(draw), 1 << 20);
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 8000);
  EXPECT_NEAR(std::ranges::count_if(ids, [](std::int64_t id) { return id < kDegree / 2; }), 4000,
              250);
}

TEST(SamplingOnTheCpu, RefusesBadInput) {
  const Graph graph = graph_of("1>0 0>1 2>0", 3, {1, -1, 1});
  const Tensor seeds = nodes_of({0});
  EXPECT_THAT([&] { sample_neighbors(graph, nodes_of({0, 3}), {1}); }, refuses("seeds[1] is 3"));
  EXPECT_THAT([&] { sample_neighbors(graph, seeds, {1, -2}); }, refuses("fanouts[1] is -2"));
  EXPECT_THAT([&] { sample_neighbors(graph, seeds, {}); }, refuses("fanouts is empty"));
  EXPECT_THAT([&] { sample_neighbors(graph_of("0>1", {1, 2}), seeds, {1}); }, refuses("square"));
  EXPECT_THAT([&] { sample_neighbors(graph, seeds, {1}, 0, {.weighted = true}); },
              refuses("weight[1] is -1"));
  EXPECT_THAT([&] { sample_neighbors(graph.unweighted(), seeds, {1}, 0, {.weighted = true}); },
              refuses("needs a graph with weights"));
  EXPECT_THAT(
      [&] { sample_neighbors(graph, seeds, {1}, 0, {.exclude = {seeds, nodes_of({1, 2})}}); },
      refuses("exclude.src has 1 entries"));
}

}  // namespace
}  // namespace nearhop::test
