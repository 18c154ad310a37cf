#include <cmath>

#include "support/modules.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

Edges positively_weighted(std::int64_t nodes) {
  Edges edges = Edges::random(nodes, 6 * nodes, true, 0);
  for (double& weight : edges.weight) weight = std::abs(weight);
  return edges;
}

// A layer that widens aggregates first, and one that narrows multiplies first.
constexpr std::array<std::pair<std::int64_t, std::int64_t>, 2> kLayerWidths{{{5, 19}, {19, 5}}};

TEST(GCNConv, GivesLearnedEdgeWeightsTheResultOfConstantOnesAndAGradient) {
  const Graph graph = positively_weighted(40).graph();
  for (const auto& [in, out] : kLayerWidths) {
    GCNConv layer({.in_channels = in, .out_channels = out});
    layer.to(device());
    const Tensor x = random_input({40, in}, 0);
    const Tensor weight = leaf(graph.weight());
    const Tensor result = layer.weighted(graph.unweighted(), x, weight);
    EXPECT_TRUE(close(values(result), values(layer(graph, x))));
    sum(result).backward();
    EXPECT_GT(sum(mul(weight.grad(), weight.grad())).item(), 0);
  }
}

TEST(GCNConv, FollowsItsFormulaInEitherOrder) {
  const Edges edges = positively_weighted(40);
  const Graph graph = edges.graph();
  for (const auto& widths : kLayerWidths) {
    const std::int64_t in = widths.first;
    const std::int64_t out = widths.second;
    for (const bool normalize : {true, false}) {
      GCNConv conv(
          {.in_channels = in, .out_channels = out, .improved = true, .normalize = normalize});
      const Edges adjacency = normalize ? reference::gcn_normalize(edges, 2) : edges;
      check_module(
          conv, {40, in},
          [&](const Tensor& x) { return conv(graph, x, {.activation = Activation::kElu}); },
          [&](const Values& x, const Parameters& p) {
            using namespace reference;
            return activate(
                add(spmm(adjacency, linear(x, p.at("lin.weight"), in, out), out), p.at("bias")),
                Activation::kElu);
          });
    }
  }
}

TEST(SAGEConv, FollowsItsFormulaAndIgnoresWeights) {
  Edges edges = positively_weighted(40);
  const Graph graph = edges.graph();
  edges.weight.clear();
  for (const auto& widths : kLayerWidths) {
    const std::int64_t in = widths.first;
    const std::int64_t out = widths.second;
    for (const Reduce aggr : {Reduce::kMean, Reduce::kSum, Reduce::kMax}) {
      SAGEConv conv({.in_channels = in, .out_channels = out, .aggr = aggr});
      check_module(
          conv, {40, in}, [&](const Tensor& x) { return conv(graph, mul(x, 1)); },
          [&](const Values& x, const Parameters& p) {
            using namespace reference;
            return add(add(linear(spmm(edges, x, in, aggr), p.at("lin_l.weight"), in, out),
                           p.at("lin_l.bias")),
                       linear(x, p.at("lin_r.weight"), in, out));
          });
    }
  }
}

TEST(SAGEConv, TakesABipartitePair) {
  SAGEConv conv({.in_channels = 1, .out_channels = 1, .bias = false, .dst_channels = 2});
  conv.to(device());
  conv.parameters()[0].copy_from(matrix_of({2}));
  conv.parameters()[1].copy_from(matrix_of({10, 100}, 2));
  const Graph graph = graph_of("0>0 2>0", {3, 1});
  const Tensor x_src = matrix_of({1, 50, 5});
  EXPECT_EQ(conv.bipartite(graph, x_src, matrix_of({1, 2}, 2)).item(), 216);
  EXPECT_THAT([&] { conv(graph, x_src); }, refuses("each of the graph's 1 destinations, found 3"));
}

TEST(Linear, AddsItsBiasAndTheEpilogues) {
  Linear lin({.in_channels = 7, .out_channels = 3});
  check_module(
      lin, {11, 7},
      [&](const Tensor& x) { return lin(x, {.bias = vector_of({1, 2, 3}, x.dtype())}); },
      [](const Values& x, const Parameters& p) {
        using namespace reference;
        return add(add(linear(x, p.at("weight"), 7, 3), p.at("bias")), {1, 2, 3});
      });
}

template <class Model>
class Models : public ::testing::Test {};
using ModelTypes = ::testing::Types<GCN, GraphSAGE>;
TYPED_TEST_SUITE(Models, ModelTypes);

TYPED_TEST(Models, GiveTheSameResultsOnSparseAndDenseFeatures) {
  const Graph graph = positively_weighted(50).graph();
  const Features sparse(Edges::random({30, 50}, 120, true, 1).graph());
  TypeParam model({.in_channels = 30, .hidden_channels = 40, .out_channels = 3});
  model.to(device());
  const auto result_and_gradients = [&](const Features& x) {
    const Tensor out = model(graph, x);
    out.backward(out);
    Values all = values(out);
    for (Tensor& parameter : model.parameters()) {
      std::ranges::copy(values(parameter.grad()), std::back_inserter(all));
      parameter.zero_grad();
    }
    return all;
  };
  EXPECT_TRUE(close(result_and_gradients(sparse), result_and_gradients(sparse.to_dense())));
}

TYPED_TEST(Models, DropOutOnlyInTraining) {
  const Graph graph = positively_weighted(50).graph();
  const Tensor x = random_input({50, 8}, 0);
  for (const double input : {0.0, 0.5}) {
    TypeParam model({.in_channels = 8,
                     .hidden_channels = 8,
                     .out_channels = 3,
                     .dropout = 0.5 - input,
                     .input_dropout = input});
    model.to(device());
    EXPECT_FALSE(same_bits(model(graph, x), model(graph, x)));
    model.eval();
    EXPECT_TRUE(same_bits(model(graph, x), model(graph, x)));
  }
  EXPECT_TRUE(same_bits(x, random_input({50, 8}, 0)));
}

TYPED_TEST(Models, RememberNothingAboutAGraph) {
  TypeParam model({.in_channels = 1, .num_layers = 1, .out_channels = 1});
  model.to(device());
  const Tensor x = matrix_of({1, 2, 3});
  const Tensor expected = model(graph_of("0>2", 3), x);
  EXPECT_FALSE(same_bits(model(graph_of("0>1", 3), x), expected));
  EXPECT_TRUE(same_bits(model(graph_of("0>2", 3), x), expected));
}

TYPED_TEST(Models, RefuseWrongSizes) {
  EXPECT_THAT([] { TypeParam({.in_channels = 4, .out_channels = 2}); }, refuses("hidden_channels"));
  TypeParam model({.in_channels = 4, .hidden_channels = 2, .out_channels = 2});
  model.to(device());
  EXPECT_THAT([&] { model(graph_of("0>1", 2), random_input({2, 3}, 0)); }, refuses("[2, 3]"));
  EXPECT_THAT([&] { model(graph_of("0>1", 2), random_input({3, 4}, 0)); },
              refuses("a row for each"));
}

TEST(Module, NamesParametersAsPyGDoes) {
  const auto names = [](const Module& module) {
    std::vector<std::string> all;
    for (const NamedTensor& parameter : module.named_parameters())
      all.push_back(parameter.name + to_string(parameter.tensor.shape()));
    return all;
  };
  EXPECT_THAT(names(GCN({.in_channels = 4, .hidden_channels = 3, .out_channels = 2})),
              ::testing::ElementsAre("convs.0.bias[3]", "convs.0.lin.weight[3, 4]",
                                     "convs.1.bias[2]", "convs.1.lin.weight[2, 3]"));
  EXPECT_THAT(names(GraphSAGE({.in_channels = 4, .num_layers = 1, .out_channels = 2})),
              ::testing::ElementsAre("convs.0.lin_l.weight[2, 4]", "convs.0.lin_l.bias[2]",
                                     "convs.0.lin_r.weight[2, 4]"));
}

}  // namespace
}  // namespace nearhop::test
