#include <nearhop/graph/communities.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/graph/traversal.h>

#include <numeric>

#include "support/graphs.h"

namespace nearhop::test {
namespace {

Dataset clustered() {
  return generate_dataset(
      {.num_nodes = 40'000, .num_edges = 520'000, .num_features = 0, .num_classes = 20});
}

bool is_permutation(std::span<const NodeId> order) {
  std::vector<NodeId> sorted(order.begin(), order.end());
  std::ranges::sort(sorted);
  std::vector<NodeId> expected(order.size());
  std::iota(expected.begin(), expected.end(), 0);
  return sorted == expected;
}

TEST(Communities, FindsPlantedOnesInASparseShuffledGraph) {
  const Dataset data = clustered();
  const Buffer<NodeId> order = community_order(CsrView(data.graph.structure()));
  ASSERT_TRUE(is_permutation(order));
  const Ints label = ints(data.y);
  constexpr std::int64_t kApart = 100;
  double alike = 0;
  for (std::int64_t i = kApart; i < order.size(); ++i)
    alike += label[order[i]] == label[order[i - kApart]] ? 1 : 0;
  EXPECT_GT(alike / static_cast<double>(order.size()), 0.6);  // by chance, 0.05
}

TEST(Communities, OrdersAnyGraph) {
  for (const Graph& graph : {Graph(), graph_of("", 5), graph_of("0>0 0>0", 1),
                             Edges::with_hubs(500, false, 1).graph()}) {
    const Buffer<NodeId> order = community_order(CsrView(graph.structure()));
    EXPECT_EQ(order.size(), graph.num_dst());
    EXPECT_TRUE(is_permutation(order));
  }
}

TEST(Locality, PredictsTheMissesOfUniformReads) {
  Edges edges{.num_src = 50'000, .num_dst = 50'000};
  for (std::int64_t e = 0; e < 1'000'000; ++e) {
    edges.src.push_back(RandomKey(1).below(e, edges.num_src));
    edges.dst.push_back(e / 20);
  }
  const Graph graph = edges.graph();
  for (const double held : {0.1, 0.5, 0.8}) {
    EXPECT_NEAR(natural_locality(graph.structure()).miss_share(held * 50'000), 1 - held, 0.06);
  }
}

TEST(RowSchedule, IsKeptOnlyWhereItHelps) {
  const Graph shuffled = clustered().graph;
  EXPECT_EQ(row_schedule(shuffled.structure()).order.size(), shuffled.num_dst());
  Edges path{.num_src = 100'000, .num_dst = 100'000, .src = Ints(99'999), .dst = Ints(99'999)};
  std::iota(path.src.begin(), path.src.end(), 0);
  std::iota(path.dst.begin(), path.dst.end(), 1);
  EXPECT_EQ(row_schedule(mirror(path.graph()).structure()).order.size(), 0);
}

TEST(RowSchedule, IsEarnedByRepeatedLargeGathers) {
  const Graph graph = graph_of("0>1", 1000);
  for (int call = 0; call < 10; ++call) EXPECT_FALSE(earns_schedule(graph.structure(), 4));
  EXPECT_FALSE(earns_schedule(graph.structure(), 1 << 20));
  for (int call = 0; call < 10; ++call) earns_schedule(graph.structure(), 1 << 20);
  EXPECT_TRUE(earns_schedule(graph.structure(), 1 << 20));
}

TEST(Traversal, CoversEachEdgeOnceInBalancedTasks) {
  const Graph graph = Edges::with_hubs(5000, false, 2).graph();
  const CsrView csr(graph.structure());
  for (const std::int64_t block : {0, 700}) {
    const Traversal& walk = traversal(graph.structure(), {.source_block = block});
    Ints visits(csr.num_edges);
    const auto* src = walk.src.data<NodeId>();
    for (const Segment& segment : walk.segments) {
      for (std::int64_t e = segment.first_edge; e < segment.first_edge + segment.length; ++e) {
        ++visits[e];
        ASSERT_EQ(*src++, csr.src[e]);
      }
    }
    EXPECT_THAT(visits, ::testing::Each(1));
    EXPECT_EQ(walk.hubs.size(), 1);
    for (std::int64_t task = 0; task < walk.num_tasks(); ++task) {
      EXPECT_LT(walk.tasks[task + 1].edge - walk.tasks[task].edge, 2 * kMaxPieceEdges);
    }
  }
}

TEST(Traversal, NumbersTheHubsOfManyRowsInAnyOrder) {
  Edges edges = Edges::of(clustered().graph);
  for (const std::int64_t hub : {3, 16'383, 16'384, 39'999}) {
    edges.dst.insert(edges.dst.end(), 2 * kMaxPieceEdges, hub);
    edges.src.insert(edges.src.end(), 2 * kMaxPieceEdges, hub);
  }
  const Graph graph = edges.graph();
  const CsrView csr(graph.structure());
  for (const bool scheduled : {false, true}) {
    const Traversal& walk = traversal(graph.structure(), {.scheduled = scheduled});
    EXPECT_EQ(walk.in_csr_order, !scheduled);
    Ints degrees(csr.num_dst);
    for (const Segment& segment : walk.segments) {
      const NodeId dst = walk.dst_of(segment);
      const std::int64_t piece =
          segment.target >= 0
              ? 0
              : ~segment.target - walk.hubs[walk.hub_of_piece[~segment.target]].first_piece;
      ASSERT_EQ(segment.first_edge, csr.offsets[dst] + piece * kMaxPieceEdges);
      degrees[dst] += segment.length;
    }
    EXPECT_EQ(degrees, ints(graph.in_degrees()));
  }
}

}  // namespace
}  // namespace nearhop::test
