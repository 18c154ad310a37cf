#include "support/edge_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

Values dot_products(const Edges& edges, const Values& x_src, const Values& x_dst, const Shape& x) {
  using namespace reference;
  return sum_runs(mul(gather(x_src, edges.src, x.cols()), gather(x_dst, edges.dst, x.cols())),
                  x.rank() > 1 ? x[x.rank() - 1] : 1);
}

TEST(Sddmm, TakesDotProductsInEitherEdgeOrder) {
  const Graph shuffled = Edges::with_hubs({43, 31}, true, 0).graph();
  for (const Graph& graph : {shuffled, shuffled.sorted()}) {
    const Edges edges = Edges::of(graph);
    for (const Shape& x : {Shape{43}, Shape{43, 21}, Shape{43, 4, 4}}) {
      check_op({.shapes = {x, x.with(0, 31)},
                .run = [&](const auto& in) { return sddmm(graph, in[0], in[1]); },
                .reference = [&](const auto& in) { return dot_products(edges, in[0], in[1], x); }});
    }
  }
}

TEST(Sddmm, IsRightForEveryNumberAndWidthOfHeads) {
  const Edges edges = Edges::random({12, 9}, 50, false, 1);
  const Graph graph = edges.graph();
  for_each_target([&] {
    for (const std::int64_t heads : {1, 2, 3, 4, 8, 16, 37}) {
      for (std::int64_t width = 1; width <= (heads < 4 ? 100 : 20); ++width) {
        const DType dtype = width % 3 == 0 ? DType::kFloat64 : DType::kFloat32;
        const Tensor x_src = random_input({12, heads, width}, 0, dtype);
        const Tensor x_dst = random_input({9, heads, width}, 1, dtype);
        const Tensor out = sddmm(graph, x_src, x_dst);
        ASSERT_EQ(out.shape(), Shape({50, heads}));
        ASSERT_TRUE(
            close(values(out), dot_products(edges, values(x_src), values(x_dst), x_src.shape())))
            << heads << " heads of " << width;
      }
    }
  });
}

TEST(Sddmm, TakesWideRowsOnSparseAndOnDenseGraphs) {
  for_each_target([] {
    for (const std::int64_t num_edges : {20, 200}) {
      const Edges edges = Edges::random({12, 9}, num_edges, false, 1);
      const Tensor x_src = random_input({12, 601}, 0, DType::kFloat32);
      const Tensor x_dst = random_input({9, 601}, 1, DType::kFloat32);
      EXPECT_TRUE(close(values(sddmm(edges.graph(), x_src, x_dst)),
                        dot_products(edges, values(x_src), values(x_dst), x_src.shape())));
    }
  });
}

TEST(Sddmm, CombinesTheEndsElementByElement) {
  const Edges edges = Edges::with_hubs({43, 31}, false, 2);
  const Graph graph = edges.graph();
  constexpr double kShift = 8;  // keeps divisors away from zero
  const std::array<std::pair<EdgeOp, std::function<double(double, double)>>, 4> ops{
      {{EdgeOp::kAdd, std::plus{}},
       {EdgeOp::kSub, std::minus{}},
       {EdgeOp::kMul, std::multiplies{}},
       {EdgeOp::kDiv, std::divides{}}}};
  for (const auto& op : ops) {
    check_op({.shapes = {{43, 3, 6}, {31, 3, 6}},
              .run =
                  [&](const auto& in) {
                    return sddmm(graph, in[0], add(in[1], full(in[1].spec(), kShift)), op.first);
                  },
              .reference =
                  [&](const auto& in) {
                    using namespace reference;
                    Values out = gather(in[0], edges.src, 18);
                    std::ranges::transform(out, gather(add(in[1], {kShift}), edges.dst, 18),
                                           out.begin(), op.second);
                    return out;
                  }});
  }
}

// Such a list is walked by its transpose, and short rows have a loop of their own.
TEST(Sddmm, GivesTheSameBitsForEdgesSortedBySource) {
  const Graph shuffled = Edges::with_hubs({43, 31}, false, 4).graph();
  const EdgeList ends = shuffled.transposed().sorted().transposed().edges();
  const Graph graph = Graph::from_edges(ends.src, ends.dst, NodeCounts{43, 31});
  const Tensor order = shuffled.transposed().edge_order();
  for_each_target([&] {
    for (const std::int64_t width : {1, 2, 3, 5, 8, 15, 16, 47}) {
      SCOPED_TRACE(width);
      const Tensor a = random_input({43, width}, 0);
      const Tensor b = random_input({31, width}, 1);
      const Tensor at_src = gather(a, ends.src);
      const Tensor at_dst = gather(b, ends.dst);
      EXPECT_TRUE(same_bits(sddmm(graph, a, b), gather(sddmm(shuffled, a, b), order)));
      EXPECT_TRUE(same_bits(sddmm(graph, a, b, EdgeOp::kAdd), add(at_src, at_dst)));
      EXPECT_TRUE(same_bits(sddmm(graph, a, b, EdgeOp::kSub), sub(at_src, at_dst)));
      EXPECT_TRUE(same_bits(sddmm(graph, a, b, EdgeOp::kMul), mul(at_src, at_dst)));
      EXPECT_TRUE(same_bits(sddmm(graph, a, {}, EdgeOp::kSrc), at_src));
      EXPECT_TRUE(same_bits(sddmm(graph, {}, b, EdgeOp::kDst), at_dst));
    }
  });
}

TEST(Sddmm, CopiesOneEnd) {
  const Edges edges = Edges::random({12, 9}, 50, false, 3);
  const Graph graph = edges.graph();
  check_op({.shapes = {{12, 5}},
            .run = [&](const auto& in) { return sddmm(graph, in[0], {}, EdgeOp::kSrc); },
            .reference = [&](const auto& in) { return reference::gather(in[0], edges.src, 5); }});
  check_op({.shapes = {{9, 5}},
            .run = [&](const auto& in) { return sddmm(graph, {}, in[0], EdgeOp::kDst); },
            .reference = [&](const auto& in) { return reference::gather(in[0], edges.dst, 5); }});
}

TEST(Sddmm, AZeroDivisorThatNoEdgeUsesGetsAZeroGradient) {
  const Tensor x_dst = leaf(vector_of({0, 2}));
  sum(sddmm(graph_of("0>1", 2), vector_of({8, 1}), x_dst, EdgeOp::kDiv)).backward();
  EXPECT_EQ(values(x_dst.grad()), (Values{0, -2}));
}

TEST(Sddmm, AcceptsEmptyGraphsAndRows) {
  for_each_target([] {
    EXPECT_EQ(sddmm(Graph().to(device()), empty({{0, 3}}), empty({{0, 3}})).shape(), Shape({0}));
    const Tensor no_columns = leaf(empty({{2, 3, 0}}));
    const Tensor out = sddmm(graph_of("0>1", 2), no_columns, no_columns);
    EXPECT_EQ(values(out), Values(3));
    sum(out).backward();
    EXPECT_EQ(no_columns.grad().shape(), no_columns.shape());
  });
}

// Large enough to be scheduled, prefetched and streamed.
TEST(Sddmm, GivesTheSameBitsHoweverOftenALargeGraphIsUsed) {
  const Graph graph = with_communities(40'000, 300'000);
  const Tensor x = random_input({graph.num_src(), 32}, 0);
  const EdgeList ends = graph.edges();
  const Tensor first = sddmm(graph, x, x);
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(same_bits(sddmm(graph, x, x), first));
  EXPECT_TRUE(
      close(values(first), dot_products(Edges::of(graph), values(x), values(x), x.shape())));
  EXPECT_TRUE(
      same_bits(sddmm(graph, x, x, EdgeOp::kSub), sub(gather(x, ends.src), gather(x, ends.dst))));
}

TEST(Sddmm, NamesWhatIsWrong) {
  const Graph graph = graph_of("0>1", {2, 3});
  const Tensor x = zeros({{2, 4}});
  EXPECT_THAT([&] { sddmm(graph, x, x); },
              refuses("sddmm: x_dst must have a row for each of the graph's 3 destinations"));
  EXPECT_THAT([&] { sddmm(graph, x, zeros({{3, 5}})); }, refuses("must be float32[3, 4]"));
  EXPECT_THAT([&] { sddmm(graph, x, x, EdgeOp::kSrc); }, refuses("takes no x_dst"));
  EXPECT_THAT([] { parse_edge_op("max"); }, refuses("dot, add, sub, mul, div"));
}

}  // namespace
}  // namespace nearhop::test
