// 16-bit and 8-bit values on a GPU: its conversions, and the widths that it moves by whole packs.
#include <nearhop/ops/quantize/quantize.h>

#include <cmath>
#include <numeric>

#include "support/graphs.h"
#include "support/halves.h"

namespace nearhop::test {
namespace {

Tensor on_cpu(const Tensor& x) { return x.to(Device{}); }

// Short rows leave each slot to one lane, and long ones share it and are cut into pieces.
std::array<Graph, 2> graphs_of_both_walks() {
  return {Edges::random({19, 23}, 60, true, 0).graph(),
          Edges::random({7, 3}, 300, true, 1).graph()};
}

TEST(GpuNarrow, ConvertsEveryValueAndEveryTieAsTheCpuDoes) {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const DType half : kHalfTypes) {
    const Tensor all = Tensor::borrow(patterns.data(), {{1 << 13, 8}, half});
    const std::vector<float> exact = all.to(DType::kFloat32).to_vector<float>();
    std::vector<float> near(exact.size());
    for (std::size_t i = 0; i + 1 < exact.size(); ++i) near[i] = exact[i] / 2 + exact[i + 1] / 2;
    const Tensor ties = Tensor::of(near, all.shape());
    for (const bool by_packs : {true, false}) {
      const auto converted = [&](const Tensor& x, DType dtype) {
        return values(on_cpu((by_packs ? x.to(device()) : padded(x.to(device()))).to(dtype)));
      };
      EXPECT_TRUE(close(converted(all, DType::kFloat32), values(all), 0));
      EXPECT_TRUE(close(converted(ties, half), values(ties.to(half)), 0));
    }
  }
}

TEST(GpuNarrow, CopiesAndFillsEveryPairOfTypes) {
  constexpr std::array kTypes{DType::kBool,    DType::kInt8,     DType::kInt32,   DType::kInt64,
                              DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64};
  Values numbers(48);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = 5.25 * static_cast<int>(i) - 126;
  for (const std::int64_t cols : {16, 4, 3}) {
    for (const DType from : kTypes) {
      const Tensor x = Tensor::of(numbers, {3, 16}).to(from);
      for (const DType to : kTypes) {
        const Tensor found = full({{3, 16}, to}, 1);
        const Tensor expected = Tensor::full(found.spec(), 1);
        found.narrow(1, 0, cols).copy_from(x.to(device()).narrow(1, 0, cols));
        expected.narrow(1, 0, cols).copy_from(x.narrow(1, 0, cols));
        EXPECT_EQ(values(on_cpu(found)), values(expected)) << to_string(from) << to_string(to);
      }
    }
  }
  // No double holds it.
  const Tensor odd = tensor_of(Ints{(std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1});
  EXPECT_EQ(odd.to(DType::kFloat32).item(), 0x1p60 + 0x1p37);
  EXPECT_THAT([] { tensor_of(Ints{0, -129}).to(DType::kInt8); }, refuses("-129 does not fit"));
}

TEST(GpuNarrow, AggregatesByPacksOfFourAndEight) {
  for (const Graph& graph : graphs_of_both_walks()) {
    for (const std::int64_t width : {4, 8}) {
      const Shape x{graph.num_src(), 3, width};
      const Shape edge = x.with(0, graph.num_edges());
      const Shape out = x.with(0, graph.num_dst());
      const auto finished = [&](const auto& in, auto) {
        return spmm(graph, in[0], {.epilogue = {in[1], in[2], Activation::kRelu, 0.5}});
      };
      check_halves({.shapes = {x, out, {x.cols()}}, .run = finished, .first_float32 = 2});
      for (const Reduce reduce : {Reduce::kMean, Reduce::kMin}) {
        for (const Shape& weight : {Shape{edge.rows(), 3}, edge}) {
          const auto run = [&](const auto& in, auto dtype) {
            return spmm(graph, in[0], {.weight = in[1], .reduce = reduce, .dtype = dtype});
          };
          check_halves({.shapes = {x, weight}, .run = run, .has_float32_result = weight != edge});
        }
      }
      for (const EdgeOp op : {EdgeOp::kDot, EdgeOp::kMul}) {
        check_halves(
            {{x, out}, [&](const auto& in, auto) { return sddmm(graph, in[0], in[1], op); }});
      }
      check_halves(
          {{x, edge}, [&](const auto& in, auto) { return gine_aggregate(graph, in[0], in[1]); }});
    }
  }
}

// A batch's spare places repeat the row's last edge, and 0 times infinity would be NaN.
TEST(GpuNarrow, LetsAnInfiniteLastEdgeCountOnce) {
  for (const DType half : kHalfTypes) {
    const Tensor x = full({{1, 8}, half}, kInf);
    EXPECT_EQ(values(spmm(graph_of("0>0", 1), x)), Values(8, kInf));
    EXPECT_EQ(values(spmm(graph_of("0>0", 1, {kInf}), full(x.spec(), 1))), Values(8, kInf));
  }
}

TEST(GpuNarrow, QuantizesAndAggregatesInt8AsTheCpuDoes) {
  for (const std::int64_t width : {3, 4, 8, 48}) {
    const Tensor x = random_input({600, width}, 0, kHalfTypes.at(width % 8 / 4));
    const Quantized rounded = quantize(x);
    const Quantized expected = quantize(on_cpu(x));
    EXPECT_EQ(values(rounded.scale), values(expected.scale));
    EXPECT_EQ(ints(rounded.values), ints(expected.values));
    EXPECT_EQ(values(dequantize(rounded, x.dtype())), values(dequantize(expected, x.dtype())));
    for (const Graph& graph : graphs_of_both_walks()) {
      const Quantized some{rounded.values.narrow(0, 0, graph.num_src()), random_input({width}, 1)};
      for (const Reduce reduce : {Reduce::kSum, Reduce::kMean, Reduce::kMax}) {
        const Graph edges = reduce == Reduce::kMean ? graph.unweighted() : graph;
        const Values exact =
            values(spmm(edges.to(Device{}), Quantized{on_cpu(some.values), on_cpu(some.scale)},
                        {.reduce = reduce}));
        EXPECT_TRUE(rounds_to(spmm(edges, some, {.reduce = reduce}), exact));
        EXPECT_TRUE(rounds_to(spmm(edges, some, {.reduce = reduce, .dtype = x.dtype()}), exact));
      }
    }
  }
}

// Heads of one pack, of more than a group has lanes, and of so many that the scores come first.
TEST(GpuNarrow, AttendsByPacksOfEight) {
  const Graph graph = Edges::random({9, 4}, 30, false, 2).graph();
  for (const std::int64_t width : {8, 264, 520}) {
    SCOPED_TRACE(width);
    const std::int64_t heads = width == 8 ? 3 : 1;
    const Shape src{9, heads, width};
    const Shape dst = src.with(0, 4);
    const auto dot = [&](const auto& in, auto dtype) {
      Tensor weights;
      const Tensor out = attention(graph, in[0], in[1], in[2],
                                   {.dropout = 0.25, .weights = &weights, .dtype = dtype});
      return concat({out.view({out.numel()}), weights.view({weights.numel()})}, 0);
    };
    check_halves({.shapes = {dst, src, src}, .run = dot, .has_float32_result = width == 264});
    const auto gat = [&](const auto& in, auto) {
      return gat_attention(graph, in[1], in[2], in[0]);
    };
    check_halves({.shapes = {src, {9, heads}, {4, heads}}, .run = gat, .first_float32 = 2});
    if (width == 520) continue;
    const auto gatv2 = [&](const auto& in, auto) {
      return gatv2_attention(graph, in[0], in[1], in[2]);
    };
    check_halves({.shapes = {src, dst, {heads, width}},
                  .run = gatv2,
                  .first_float32 = 2,
                  .grad_roundings = 2});
  }
}

// Whole numbers, so that the order of the sums does not matter. One shape takes the large tiles,
// and the other is split along its inner axis.
TEST(GpuNarrow, MultipliesToTheCpusBits) {
  for (const auto& [m, k, n] : {std::array{66, 8, 72}, {5, 1040, 8}}) {
    for (const DType half : kHalfTypes) {
      const auto draw = [&](const Shape& shape, int seed) {
        return mul(random_input(shape, seed), 9).to(DType::kInt32).to(half);
      };
      const std::array in{draw({m, k}, 0), draw({n, k}, 1), draw({m, n}, 2), draw({n}, 3)};
      for (const bool has_bias : {false, true}) {
        const auto run = [&](Device where) {
          return values(linear(in[0].to(where), in[1].to(where),
                               {in[2].to(where), has_bias ? in[3].to(where) : Tensor()}));
        };
        EXPECT_EQ(run(device()), run(Device{}));
      }
    }
  }
}

}  // namespace
}  // namespace nearhop::test
