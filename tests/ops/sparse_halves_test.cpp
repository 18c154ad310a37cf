// The operators on graphs and groups, in float16 and bfloat16.
#include <nearhop/ops/quantize/quantize.h>

#include <numeric>

#include "support/halves.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

constexpr std::array kEachReduce{Reduce::kSum, Reduce::kMean, Reduce::kMax, Reduce::kMin};

// 4,096 sources that feed one node.
Graph fan_in() {
  const Ints zeros(4096);
  Ints sources(4096);
  std::iota(sources.begin(), sources.end(), 0);
  return Edges{4096, 1, sources, zeros}.graph();
}

TEST(SparseHalves, AHubsSumAndGradientAreExact) {
  const Graph graph = fan_in();
  const Tensor index = zeros({{4096}, DType::kInt64});
  for_each_target([&] {
    for (const DType dtype : kHalfTypes) {
      for (const std::int64_t width : {1, 40}) {
        const Values expected(width, 4096);
        const Tensor ones = full({{4096, width}, dtype}, 1);
        EXPECT_EQ(values(spmm(graph, ones)), expected);
        EXPECT_EQ(values(scatter(ones, index)), expected);
        EXPECT_EQ(values(global_add_pool(ones)), expected);
        const auto grad_through = [&](const std::function<Tensor(const Tensor&)>& spread) {
          const Tensor x = leaf(full({{1, width}, dtype}, 1));
          spread(x).backward(ones);
          return values(x.grad());
        };
        const Graph fan_out = graph.transposed();
        EXPECT_EQ(grad_through([&](const Tensor& x) { return spmm(fan_out, x); }), expected);
        EXPECT_EQ(grad_through([&](const Tensor& x) { return gather(x, index); }), expected);
        const auto same = [](const Tensor& x_j, const Tensor&, const Tensor&) { return x_j; };
        EXPECT_EQ(values(propagate(graph, same, ones, {.block_edges = 1001})), expected);
        EXPECT_EQ(grad_through([&](const Tensor& x) {
                    return propagate(fan_out, same, x, {.block_edges = 1001});
                  }),
                  expected);
      }
    }
  });
}

TEST(SparseHalves, NothingIsRoundedBeforeTheResult) {
  for_each_target([&] {
    for (const DType dtype : kHalfTypes) {
      const Tensor ones = full({{2, 16}, dtype}, 1);
      // The two weights are one number in 16 bits.
      const Graph graph = graph_of("0>0 1>0", {2, 1}, {4097, -4096});
      EXPECT_EQ(values(spmm(graph.to(dtype), ones)), Values(16, 1));
      // The sum is beyond float16, and the mean is not.
      const Tensor large = full({{4096, 16}, dtype}, 1024);
      EXPECT_EQ(values(spmm(fan_in(), large, {.reduce = Reduce::kMean})), Values(16, 1024));
      EXPECT_EQ(values(spmm(fan_in(), large, {.dtype = DType::kFloat32})), Values(16, 0x1p22));
    }
  });
}

TEST(SparseHalves, NonFiniteValuesStayInTheirColumns) {
  Values row(32, 1);
  row[2] = kNan;
  row[5] = kInf;
  row[30] = -kInf;
  for_each_target([&] {
    for (const DType dtype : kHalfTypes) {
      for (const Reduce reduce : kEachReduce) {
        const Tensor x = matrix_of(row, 32).to(dtype);
        EXPECT_TRUE(close(values(spmm(graph_of("0>0", 1), x, {.reduce = reduce})), row, 0));
      }
    }
  });
}

TEST(SparseHalves, SpmmIsRightAtEveryWidthOfAStrip) {
  const std::array graphs{Edges::random({30, 20}, 90, false, 3),
                          Edges::random({30, 20}, 90, true, 3)};
  for_each_target([&] {
    for (const Edges& edges : graphs) {
      const Graph graph = edges.graph();
      for (std::int64_t width = 1; width <= 140; width += is_emulated() ? 7 : 1) {
        for (const DType dtype : kHalfTypes) {
          const Tensor x = random_input({30, width}, width, dtype);
          const DType result = width % 3 == 0 ? DType::kFloat32 : dtype;
          ASSERT_TRUE(rounds_to(spmm(graph, x, {.dtype = result}),
                                reference::spmm(edges, values(x), width)))
              << width;
        }
      }
    }
  });
}

TEST(SparseHalves, SpmmTakesEveryReducer) {
  for (const bool weighted : {false, true}) {
    const Graph graph = Edges::with_hubs({83, 61}, weighted, 1).graph();
    for (const Reduce reduce : kEachReduce) {
      check_halves({.shapes = {{83, weighted ? 45 : 5}},
                    .run =
                        [&](const auto& in, auto dtype) {
                          return spmm(graph, in[0], {.reduce = reduce, .dtype = dtype});
                        },
                    .has_float32_result = reduce == Reduce::kMean && weighted});
    }
  }
}

TEST(SparseHalves, SpmmTakesEveryMessageWithWeightsOfEitherWidth) {
  const Graph graph = Edges::random({40, 50}, 300, false, 1).graph();
  int variant = 0;
  for (const Shape& weight : {Shape{300}, Shape{300, 3}, Shape{300, 3, 6}}) {
    for (const Message message : {Message::kMul, Message::kAdd}) {
      for (const Reduce reduce : {Reduce::kSum, Reduce::kMean, Reduce::kMax}) {
        SCOPED_TRACE(++variant);
        check_halves(
            {.shapes = {{40, 3, 6}, weight},
             .run =
                 [&](const auto& in, auto dtype) {
                   return spmm(
                       graph, in[0],
                       {.weight = in[1], .message = message, .reduce = reduce, .dtype = dtype});
                 },
             .first_float32 = variant % 2 == 0 ? 1U : 2U,
             .has_float32_result = variant % 5 == 0});
      }
    }
  }
}

TEST(SparseHalves, SpmmFusesAnEpilogueAndRoundsFloat32) {
  const Graph graph = Edges::random({40, 50}, 300, true, 1).graph();
  check_halves({.shapes = {{40, 35}, {50, 35}, {35}},
                .run =
                    [&](const auto& in, auto) {
                      return spmm(graph, in[0],
                                  {.epilogue = {in[1], in[2], Activation::kRelu, 0.5}});
                    },
                .first_float32 = 2});
  check_halves(
      {.shapes = {{40, 35}, {300}},
       .run = [&](const auto& in,
                  auto dtype) { return spmm(graph, in[0], {.weight = in[1], .dtype = dtype}); },
       .first_float32 = 0});
}

TEST(SparseHalves, NoTuningChangesABitOnTheCpu) {
  const Graph communities = with_communities(2000, 40'000);
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const RandomKey key(seed);
    Graph graph = seed % 4 == 0 ? Edges::with_hubs({300, 200}, false, seed).graph() : communities;
    if (key.below(0, 2) == 0) graph = graph.with_weight(random_input({graph.num_edges()}, seed));
    const std::int64_t width = 1 + key.below(1, 150);
    const Tensor x = random_input({graph.num_src(), width}, seed, kHalfTypes.at(seed % 2));
    const auto run = [&](const SpmmTuning& tuning) {
      const SpmmOptions options{.reduce = seed % 5 == 0 ? Reduce::kMean : Reduce::kSum,
                                .tuning = tuning};
      return seed % 3 == 0 ? spmm(graph, quantize(x), options) : spmm(graph, x, options);
    };
    const SpmmTuning varied{1 + key.below(2, width), 1 + key.below(3, graph.num_src()),
                            seed % 2 == 0};
    ASSERT_TRUE(same_bits(run(varied), run({width, graph.num_src(), false})));
  }
}

TEST(SparseHalves, SddmmTakesEveryOp) {
  const Edges edges = Edges::random({40, 50}, 300, false, 2);
  for (const Graph& graph : {edges.graph(), edges.graph().sorted()}) {
    for (const Shape& x : {Shape{40, 5}, Shape{40, 131}, Shape{40, 3, 4}, Shape{40, 2, 45}}) {
      check_halves(
          {.shapes = {x, x.with(0, 50)},
           .run = [&](const auto& in,
                      auto dtype) { return sddmm(graph, in[0], in[1], EdgeOp::kDot, dtype); },
           .has_float32_result = x.cols() == 12});
    }
  }
  const Graph graph = edges.graph();
  for (const EdgeOp op : {EdgeOp::kAdd, EdgeOp::kSub, EdgeOp::kMul, EdgeOp::kSrc, EdgeOp::kDst}) {
    const bool copies = op == EdgeOp::kSrc || op == EdgeOp::kDst;
    std::vector<Shape> shapes{{40, 11}, {50, 11}};
    if (copies) shapes.erase(shapes.begin() + (op == EdgeOp::kSrc ? 1 : 0));
    check_halves({.shapes = shapes, .run = [&](const auto& in, auto) {
                    return sddmm(graph, op == EdgeOp::kDst ? Tensor() : in.front(),
                                 op == EdgeOp::kSrc ? Tensor() : in.back(), op);
                  }});
  }
  // Few enough divisors that none is so small as to overflow float16.
  const Graph few = Edges::random({9, 4}, 30, false, 2).graph();
  check_halves({.shapes = {{9, 3}, {4, 3}}, .run = [&](const auto& in, auto) {
                  return sddmm(few, in[0], in[1], EdgeOp::kDiv);
                }});
}

TEST(SparseHalves, SoftmaxIsNormalisedInFloat32) {
  const Graph graph = Edges::with_hubs({40, 50}, false, 3).graph();
  for (const std::int64_t heads : {1, 9}) {
    check_halves({.shapes = {{graph.num_edges(), heads}},
                  .run = [&](const auto& in, auto) { return edge_softmax(graph, in[0]); },
                  .grad_roundings = 2});
  }
}

TEST(SparseHalves, AttentionTakesEveryScore) {
  const Graph hubs = Edges::with_hubs({40, 50}, false, 4).graph();
  const Graph graph = Edges::random({40, 50}, 300, false, 4).graph();
  check_halves({.shapes = {{50, 18}, {40, 18}, {40, 9}},
                .run = [&](const auto& in, auto) { return attention(hubs, in[0], in[1], in[2]); }});
  for (const std::int64_t width : {3, 20}) {
    const Shape src{40, 2, width};
    const Shape dst = src.with(0, 50);
    const Shape edge = src.with(0, 300);
    check_halves({.shapes = {dst, src, src, edge},
                  .run =
                      [&](const auto& in, auto dtype) {
                        return attention(graph, in[0], in[1], in[2],
                                         {.edge = in[3], .dropout = 0.25, .dtype = dtype});
                      },
                  .has_float32_result = width == 3});
    check_halves(
        {.shapes = {src, {300, 2}, {40, 2}, {50, 2}},
         .run = [&](const auto& in,
                    auto) { return gat_attention(graph, in[2], in[3], in[0], {.edge = in[1]}); },
         .first_float32 = width == 3 ? 4U : 1U});
    // x_src gets one gradient as the keys and one as the values.
    check_halves(
        {.shapes = {src, dst, edge, {2, width}},
         .run = [&](const auto& in,
                    auto) { return gatv2_attention(graph, in[0], in[1], in[3], {.edge = in[2]}); },
         .first_float32 = width == 3 ? 4U : 3U,
         .grad_roundings = 2});
    check_halves({.shapes = {dst, src}, .run = [&](const auto& in, auto) {
                    Tensor weights;
                    const Tensor values = zeros(in[1].spec());
                    attention(graph, in[0], in[1], values, {.weights = &weights});
                    return weights;
                  }});
  }
}

TEST(SparseHalves, GroupsAndOwnMessagesWork) {
  const Edges edges = Edges::random({40, 50}, 300, false, 5);
  const Graph graph = edges.graph();
  const Tensor index = tensor_of(edges.dst);
  check_halves({{{50, 11}}, [&](const auto& in, auto) { return gather(in[0], index); }});
  check_halves({{{50, 11}, {300, 11}},
                [&](const auto& in, auto) { return scatter_add(in[0], index, in[1]); }});
  check_halves({{{40, 11}, {300, 11}},
                [&](const auto& in, auto) { return gine_aggregate(graph, in[0], in[1]); }});
  const Tensor offsets = tensor_of<std::int64_t>({0, 7, 7, 300});
  for (const Reduce reduce : kEachReduce) {
    check_halves(
        {{{300, 19}}, [&](const auto& in, auto) { return scatter(in[0], index, 50, reduce); }});
    check_halves({{{300, 19}},
                  [&](const auto& in, auto) { return segment_reduce(in[0], offsets, reduce); }});
  }
  const auto from_source = [](const Tensor& x_j, const Tensor&, const Tensor&) { return x_j; };
  check_halves({.shapes = {{40, 11}},
                .run =
                    [&](const auto& in, auto) {
                      return propagate(graph, from_source, in[0],
                                       {.reduce = Reduce::kMean, .block_edges = 20});
                    },
                .grad_roundings = 2});
}

TEST(SparseHalves, AGraphWidensItsWeights) {
  const Graph graph = graph_of("0>1 1>1", 2).with_weight(vector_of({3, 5}, DType::kBFloat16));
  EXPECT_EQ(graph.weight().dtype(), DType::kFloat32);
  EXPECT_EQ(values(graph.weight()), (Values{3, 5}));
  EXPECT_EQ(gcn_normalize(graph, {.dtype = DType::kFloat16}).weight().dtype(), DType::kFloat32);
}

TEST(SparseHalves, OtherMixesAreRefusedByName) {
  const Graph graph = graph_of("0>1", 2);
  const Tensor x = zeros({{2, 3}, DType::kFloat16});
  EXPECT_THAT([&] { spmm(graph, x, {.dtype = DType::kBFloat16}); },
              refuses("spmm: a float16 input cannot give a bfloat16 result"));
  EXPECT_THAT([&] { spmm(graph, x, {.weight = zeros({{1}, DType::kBFloat16})}); },
              refuses("found float16 and bfloat16"));
  EXPECT_THAT([&] { sddmm(graph, x, x, EdgeOp::kDot, DType::kFloat64); },
              refuses("cannot give a float64 result"));
  EXPECT_THAT([&] { attention(graph, x, x, x.to(DType::kFloat32)); },
              refuses("v must be float16[2, 3], found float32[2, 3]"));
}

}  // namespace
}  // namespace nearhop::test
