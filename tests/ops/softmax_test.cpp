#include <nearhop/graph/traversal.h>

#include <cmath>

#include "support/edge_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

TEST(EdgeSoftmax, MatchesTheReferenceOnAMultigraphWithHubs) {
  const Graph shuffled = Edges::with_hubs({43, 31}, true, 0).graph();
  for (const std::int64_t heads : {1, 3, 4, 19}) {
    const Graph graph = heads == 4 ? shuffled.sorted() : shuffled;
    const Edges edges = Edges::of(graph);
    check_op({.shapes = {{edges.size(), heads}},
              .run = [&](const auto& in) { return edge_softmax(graph, in[0]); },
              .reference =
                  [&](const auto& in) {
                    return reference::scatter_softmax(in[0], edges.dst, 31, heads);
                  }});
  }
}

TEST(EdgeSoftmax, IsRightForEveryNumberOfHeads) {
  const Edges edges = Edges::random(40, 300, false, 1);
  const Graph graph = edges.graph();
  for_each_target([&] {
    for (std::int64_t heads = 1; heads <= 40; ++heads) {
      const Tensor scores = random_input({300, heads}, heads);
      ASSERT_TRUE(close(values(edge_softmax(graph, scores)),
                        reference::scatter_softmax(values(scores), edges.dst, 40, heads)))
          << heads;
    }
  });
}

// Each score is given to `copies` edges in a row, so that the row can be a hub.
void expect_softmax(const Values& scores, const Values& expected) {
  for_each_target([&] {
    for (const std::int64_t copies : {1L, kMaxPieceEdges, kMaxPieceEdges + 5}) {
      for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
        const Tensor input = leaf(vector_of(reference::repeat_each(scores, copies), dtype));
        const Tensor out = segment_softmax(input, tensor_of(Ints{0, input.rows()}));
        EXPECT_TRUE(close(reference::sum_runs(values(out), copies), expected));
        sum(out).backward();
        if (std::isnan(expected[0])) continue;
        EXPECT_TRUE(close(values(input.grad()), Values(input.rows())));
      }
    }
  });
}

TEST(EdgeSoftmax, SurvivesExtremeScores) {
  expect_softmax({1000, 1000}, {0.5, 0.5});
  expect_softmax({-1000, -1000}, {0.5, 0.5});
  expect_softmax({-3e38, 3e38}, {0, 1});
  expect_softmax({-kInf, 3}, {0, 1});
  expect_softmax({-kInf, -kInf}, {0, 0});
}

TEST(EdgeSoftmax, KeepsSmallWeightsAccurate) {
  Values scores(250);
  for (std::size_t i = 0; i < scores.size(); ++i) scores[i] = -0.3125 * static_cast<double>(i);
  const Values expected = reference::scatter_softmax(scores, Ints(scores.size()), 1, 1);
  for_each_target([&] {
    const Values found = values(segment_softmax(vector_of(scores), tensor_of(Ints{0, 250})));
    for (std::size_t i = 0; i < found.size(); ++i)
      ASSERT_NEAR(found[i] / expected[i], 1, 2e-6) << i;
  });
}

TEST(EdgeSoftmax, PropagatesNanWithinItsRowOnly) {
  for (const Values& scores : {Values{kNan, 1}, {1, kNan}, {-kInf, kNan}, {1, kInf}}) {
    expect_softmax(scores, {kNan, kNan});
  }
  for_each_target([] {
    EXPECT_TRUE(close(values(edge_softmax(graph_of("0>0 0>1 0>2", 3), vector_of({1, kNan, 1}))),
                      {1, kNan, 1}));
  });
}

TEST(EdgeSoftmax, CountsEachDuplicate) {
  EXPECT_TRUE(close(values(edge_softmax(graph_of("0>2 0>2 1>2", 3), vector_of({4, 4, 4}))),
                    Values(3, 1.0 / 3)));
}

TEST(EdgeSoftmax, AcceptsNoEdgesAndNoHeads) {
  EXPECT_EQ(edge_softmax(graph_of("", 3), empty({{0, 2}})).shape(), Shape({0, 2}));
  EXPECT_EQ(edge_softmax(graph_of("0>1", 2), empty({{1, 0}})).shape(), Shape({1, 0}));
  EXPECT_THAT([] { edge_softmax(graph_of("0>1", 2), vector_of({1, 2})); },
              refuses("edge_softmax: scores must have a row for each of the graph's 1 edges"));
}

}  // namespace
}  // namespace nearhop::test
