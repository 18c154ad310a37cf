#include <cmath>
#include <limits>

#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

void check_gine(const Edges& edges, std::int64_t width) {
  const Graph graph = edges.graph();
  check_op(
      {.shapes = {{edges.num_src, width}, {edges.size(), width}, {edges.num_dst, width}},
       .run =
           [&](const auto& in) { return gine_aggregate(graph, in[0], in[1], {.addend = in[2]}); },
       .reference =
           [&](const auto& in) {
             Values out = in[2];
             for (std::int64_t e = 0; e < edges.size(); ++e) {
               for (std::int64_t j = 0; j < width; ++j) {
                 const double sum = in[0][edges.src[e] * width + j] + in[1][e * width + j];
                 out[edges.dst[e] * width + j] += std::max(sum, 0.0);
               }
             }
             return out;
           }});
}

TEST(GineAggregate, MatchesReference) {
  for (const std::int64_t width : {0, 1, 8, 37})
    check_gine(Edges::random({14, 9}, 60, true, 1), width);
  check_gine(Edges::parse("", {2, 3}), 4);
  check_gine(Edges::with_hubs({20, 15}, false, 2), 2);
}

TEST(GineAggregate, MinusInfinitySendsZeroAndNanPropagates) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Graph graph = Edges::parse("0>0", {1, 1}).graph();
  const Tensor x = Tensor::of<double>({-kInfinity, kInfinity, std::nan("")}, {1, 3});
  const std::vector<double> out =
      gine_aggregate(graph, x.to(graph.device()), Tensor::zeros(x.spec(), graph.device()))
          .to_vector<double>();
  EXPECT_EQ(out[0], 0);
  EXPECT_EQ(out[1], kInfinity);
  EXPECT_TRUE(std::isnan(out[2]));
}

TEST(GineAggregate, StoresNothingPerEdgeButItsGradientOnTheCpu) {
  constexpr std::int64_t kEdges = 40'000;
  constexpr std::int64_t kBytes = kEdges * 64 * 4;
  const Threads threads(2);
  const Graph graph = Edges::random(500, kEdges, false, 3).graph();
  const Tensor x = leaf(zeros({{500, 64}}));
  const Tensor edge = leaf(zeros({{kEdges, 64}}));
  Tensor loss;
  EXPECT_LT(peak_growth([&] { loss = sum(gine_aggregate(graph, x, edge)); }), kBytes / 2);
  EXPECT_LT(peak_growth([&] { loss.backward(); }), kBytes * 3 / 2);
}

TEST(GineAggregate, NamesWhatIsWrong) {
  const Graph graph = graph_of("0>1", 2);
  EXPECT_THAT([&] { gine_aggregate(graph, zeros({{2, 3}}), zeros({{1, 4}})); },
              refuses("edge must be float32[1, 3]"));
  EXPECT_THAT([&] { gine_aggregate(graph, zeros({{3, 3}}), zeros({{1, 3}})); },
              refuses("2 sources"));
}

}  // namespace
}  // namespace nearhop::test
