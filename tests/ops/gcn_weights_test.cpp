#include "support/harness.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

TEST(GcnWeights, ScaleAsConstantWeightsDoAndAreDifferentiable) {
  const Edges edges = Edges::random(30, 200, false, 0);
  const Graph graph = edges.graph();
  for (const bool improved : {false, true}) {
    check_op({.shapes = {{200}, {30, 3}},
              .run =
                  [&](const auto& in) {
                    const WeightedEdges scaled =
                        gcn_weights(graph, mul(in[0], in[0]), {.improved = improved});
                    return spmm(scaled.graph, in[1], {.weight = scaled.weight});
                  },
              .reference =
                  [&](const auto& in) {
                    Edges weighted = edges;
                    weighted.weight = reference::mul(in[0], in[0]);
                    return reference::spmm(reference::gcn_normalize(weighted, improved ? 2 : 1),
                                           in[1], 3);
                  }});
  }
}

TEST(GcnWeights, KeepALoopAndPutTheLoopsLast) {
  const WeightedEdges scaled = gcn_weights(graph_of("0>0 0>1 1>0", 2), vector_of({3, 1, 1}));
  EXPECT_EQ(Edges::of(scaled.graph), Edges::parse("0>1 1>0 0>0 1>1", 2));
  EXPECT_TRUE(close(values(spmm(scaled.graph, vector_of({1, 0}), {.weight = scaled.weight})),
                    {0.75, 0.353553}));
}

TEST(GcnWeights, GiveZerosAndFiniteGradientsAtDegreeZero) {
  const Tensor weight = leaf(vector_of({2, -2, 1, 4}));
  const WeightedEdges scaled =
      gcn_weights(graph_of("0>1 2>1 1>2 2>2", 3), weight, {.add_self_loops = false});
  sum(scaled.weight).backward();
  EXPECT_TRUE(close(values(scaled.weight), {0, 0, 0, 0.8}));
  EXPECT_TRUE(close(values(weight.grad()), {0, 0, -0.16, 0.04}));
}

TEST(GcnWeights, NameANodeOfNegativeDegree) {
  EXPECT_THAT([] { gcn_weights(graph_of("0>1", 2), vector_of({-3})); },
              refuses("into node 1 sum to -2"));
}

}  // namespace
}  // namespace nearhop::test
