#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/machine.h>
#include <nearhop/ops/spmm/kernels.h>

#include "support/harness.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

class SpmmMatchesReference : public ::testing::TestWithParam<std::tuple<const char*, bool, int>> {};

TEST_P(SpmmMatchesReference, OnAMultigraphWithHubs) {
  const Reduce reduce = parse_reduce(std::get<0>(GetParam()));
  const std::int64_t width = std::get<2>(GetParam());
  const Edges edges = Edges::with_hubs({83, 61}, std::get<1>(GetParam()), width);
  const Graph graph = edges.graph();
  check_op(
      {.shapes = {{edges.num_src, width}},
       .run = [&](const auto& in) { return spmm(graph, in[0], {.reduce = reduce}); },
       .reference = [&](const auto& in) { return reference::spmm(edges, in[0], width, reduce); }});
}

INSTANTIATE_TEST_SUITE_P(All, SpmmMatchesReference,
                         ::testing::Combine(::testing::Values("sum", "mean", "max", "min"),
                                            ::testing::Bool(), ::testing::Values(1, 7, 33, 257)),
                         [](const auto& instance) {
                           const auto& param = instance.param;
                           return std::get<0>(param) +
                                  std::string(std::get<1>(param) ? "_weighted_" : "_") +
                                  std::to_string(std::get<2>(param));
                         });

TEST(Spmm, IsRightOnAGraphLargeEnoughForEveryThreadToHaveAShare) {
  const Edges edges = Edges::with_hubs({9000, 8000}, true, 0);
  const Graph graph = edges.graph();
  for (const Reduce reduce : {Reduce::kMean, Reduce::kMin}) {
    check_op(
        {.shapes = {{edges.num_src, 19}},
         .run = [&](const auto& in) { return spmm(graph, in[0], {.reduce = reduce}); },
         .reference = [&](const auto& in) { return reference::spmm(edges, in[0], 19, reduce); }});
  }
}

// The first graph's gradient is scattered in place, by several threads, and the second's by slices.
TEST(Spmm, SendsTheGradientsOfWideExtremesBack) {
  constexpr std::int64_t kWidth = 300;
  const std::int64_t num_src = std::max<std::int64_t>(cache_sizes().core / 250, 4000);
  for (const std::int64_t num_dst : {900, 100}) {
    for (const bool weighted : {false, true}) {
      const Edges edges = Edges::random({num_src, num_dst}, 3000, weighted, 0);
      const Tensor x = leaf(random_input({num_src, kWidth}, 0));
      const Tensor out = spmm(edges.graph(), x, {.reduce = Reduce::kMax});
      out.backward(out);
      // A winner's message is the result, so x times its gradient sums to the result's squares.
      const Values found = values(mul(x.detach(), x.grad()));
      const Values squares = values(mul(out.detach(), out.detach()));
      Values difference(kWidth);
      for (std::size_t i = 0; i < found.size(); ++i) difference[i % kWidth] += found[i];
      for (std::size_t i = 0; i < squares.size(); ++i) difference[i % kWidth] -= squares[i];
      EXPECT_THAT(difference, ::testing::Each(::testing::DoubleNear(0, 1e-3)));
    }
  }
}

TEST(Spmm, TakesWeightsPerCallAndHeads) {
  const Edges edges = Edges::random({40, 50}, 400, true, 1);
  const Graph graph = edges.graph().with_weight(full({{400}}, 9));
  for (const Reduce reduce : kReducers) {
    check_op(
        {.shapes = {{40, 3, 5}},
         .run =
             [&](const auto& in) {
               return spmm(graph, in[0],
                           {.weight = vector_of(edges.weight, in[0].dtype()), .reduce = reduce});
             },
         .reference = [&](const auto& in) { return reference::spmm(edges, in[0], 15, reduce); }});
  }
  EXPECT_EQ(spmm(graph, random_input({40, 3, 5}, 0)).shape(), Shape({50, 3, 5}));
}

TEST(Spmm, FusesAnEpilogueAndAddsToAnEarlierGradient) {
  const Edges edges = Edges::with_hubs(60, true, 2);
  const Graph graph = edges.graph();
  for (const Reduce reduce : kReducers) {
    check_op({.shapes = {{60, 21}, {21}},
              .run =
                  [&](const auto& in) {
                    const Tensor x = mul(in[0], 0.125);
                    return spmm(
                        graph, x,
                        {.reduce = reduce, .epilogue = {x, in[1], Activation::kLeakyRelu, 0.25}});
                  },
              .reference =
                  [&](const auto& in) {
                    using namespace reference;
                    const Values x = mul(in[0], {0.125});
                    return mul(activate(add(add(spmm(edges, x, 21, reduce), x), in[1]),
                                        Activation::kLeakyRelu),
                               values(dropout(full({{60, 21}, DType::kFloat64}, 1), 0.25)));
                  }});
  }
}

TEST(Spmm, IsRightAtEveryWidthOfAStrip) {
  const Edges edges = Edges::random({30, 20}, 90, true, 3);
  const Graph graph = edges.graph();
  for_each_target([&] {
    for (std::int64_t width = 1; width <= 300; ++width) {
      const Reduce reduce = kReducers.at(width % 3);
      const Tensor x = random_input({30, width}, width);
      ASSERT_TRUE(close(values(spmm(graph, x, {.reduce = reduce})),
                        reference::spmm(edges, values(x), width, reduce)))
          << width;
    }
  });
}

TEST(Spmm, NoTuningChangesABit) {
  const Graph communities = with_communities(12'000, 150'000);
  for_each_target([&] {
    for (std::uint64_t seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(seed);
      const RandomKey key(seed);
      Graph graph = seed % 5 == 4 ? communities : Edges::with_hubs({300, 200}, false, seed).graph();
      if (key.below(0, 2) == 0) graph = graph.with_weight(random_input({graph.num_edges()}, seed));
      const std::int64_t width = 1 + key.below(1, 100);
      const Tensor x = random_input({graph.num_src(), width}, seed);
      const auto run = [&](const SpmmTuning& tuning) {
        const Tensor input = x.detach().set_requires_grad(seed % 8 >= 4);
        const Tensor out = spmm(graph, input, {.reduce = kReducers.at(seed % 4), .tuning = tuning});
        if (out.requires_grad()) out.backward(out);
        return std::pair(out, out.requires_grad() ? input.grad() : x);
      };
      const auto plain =
          run({.feature_tile = width, .source_block = graph.num_src(), .schedule = false});
      for (const SpmmTuning& tuning :
           {SpmmTuning{},
            SpmmTuning{1 + key.below(2, width), 1 + key.below(3, graph.num_src() / 2), true}}) {
        const auto tuned = run(tuning);
        EXPECT_TRUE(same_bits(tuned.first, plain.first));
        EXPECT_TRUE(same_bits(tuned.second, plain.second));
      }
    }
  });
}

// Large enough to be packed, scheduled, prefetched and streamed.
TEST(Spmm, GivesTheSameBitsHoweverOftenALargeGraphIsUsed) {
  const Graph graph = with_communities(40'000, 1'200'000);
  for (const std::int64_t width : {40, 64}) {
    const Tensor x = random_input({graph.num_src(), width + 1}, 0).narrow(1, 1, width);
    const Tensor first = spmm(graph, x);
    EXPECT_TRUE(close(values(first), reference::spmm(Edges::of(graph), values(x), width)));
    for (int call = 0; call < 4; ++call) EXPECT_TRUE(same_bits(spmm(graph, x), first));
    for_each_target([&] {
      EXPECT_TRUE(same_bits(spmm(graph, x), first));
      EXPECT_TRUE(same_bits(spmm(graph, x, {.tuning = {.schedule = true}}), first));
      EXPECT_TRUE(
          same_bits(spmm(graph, x, {.epilogue = {.activation = Activation::kRelu}}), relu(first)));
    });
  }
}

TEST(Spmm, GivesTheSameBitsWithSourceBlocksThatFitTheFirstCache) {
  const Graph dense = Edges::random({600, 200}, 60'000, true, 0).graph();
  const Tensor x = random_input({600, 2000}, 0);
  const Tensor plain = spmm(dense, x, {.tuning = {.feature_tile = 2000, .source_block = 600}});
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(same_bits(spmm(dense, x), plain));
}

TEST(SpmmKernel, HonoursAlphaBetaAndLeadingDimensions) {
  const Graph graph = graph_of("0>1 1>1", 2);
  for_each_target([&] {
    const auto run = [&](double beta, double initial) {
      const Tensor x = matrix_of({1, kNan, 10, kNan}, 2);
      Tensor c = matrix_of({initial, 7, 7, initial, 7, 7}, 3);
      NEARHOP_RUN(spmm, Context::current(device()),
                  {.dtype = DType::kFloat32,
                   .structure = &graph.structure(),
                   .weight = nullptr,
                   .reduce = Reduce::kSum,
                   .width = 1,
                   .x = x.matrix(),
                   .epilogue = {.alpha = 2, .beta = beta, .addend = c.matrix()},
                   .out = c.mutable_matrix(),
                   .winner = {},
                   .tuning = {}});
      return values(c);
    };
    EXPECT_EQ(run(3, 100), (Values{300, 7, 7, 322, 7, 7}));
    EXPECT_EQ(run(0, kNan), (Values{0, 7, 7, 22, 7, 7}));
  });
}

TEST(Spmm, NamesWhatIsWrong) {
  const Graph graph = graph_of("0>1", 3);
  const Tensor x = vector_of({1, 2, 3});
  EXPECT_THAT(
      [&] { spmm(graph, matrix_of({1, 2})); },
      refuses("spmm: x must have a row for each of the graph's 3 sources, found shape [2, 1]"));
  EXPECT_THAT([&] { spmm(graph, x.to(DType::kInt32)); }, refuses("found int32"));
  EXPECT_THAT([&] { spmm(graph, empty({{3}, DType::kInt8})); }, refuses("found int8"));
  EXPECT_THAT([&] { spmm(graph, x, {.weight = x}); }, refuses("the graph's 1 edges"));
  EXPECT_THAT([&] { spmm(graph, x, {.epilogue = {.bias = x}}); }, refuses("bias must be"));
  EXPECT_THAT([&] { spmm(graph, x, {.tuning = {.feature_tile = 0}}); }, refuses("feature_tile"));
  EXPECT_THAT([] { parse_reduce("add"); }, refuses("sum, mean, max, min"));
}

}  // namespace
}  // namespace nearhop::test
