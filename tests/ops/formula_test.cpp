#include <nearhop/ops/formula/formula.h>

#include <cmath>

#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

using Side = nearhop::Formula::Side;
using Operation = nearhop::Formula::Operation;

// Uses every operation, every side, an operand of one column, and one operand several times.
nearhop::Formula formula_of_all_operations() {
  using enum Operation;
  return {{Side::kSrc, Side::kDst, Side::kEdge, Side::kEdge},
          {{kOperand, 0},
           {kOperand, 1},
           {kOperand, 2},
           {kOperand, 3},
           {kSub, 1, 0},
           {kSigmoid, 4},
           {kNumber, 0, 0, 2},
           {kAdd, 5, 6},
           {kGate, 2, 2},
           {kDiv, 8, 7},
           {kTanh, 3},
           {kLeakyGate, 0, 0, 0.25},
           {kMul, 10, 11},
           {kAdd, 9, 12}}};
}

double written_out(double src, double dst, double edge, double narrow) {
  return std::max(edge, 0.0) / (1 / (1 + std::exp(src - dst)) + 2) +
         std::tanh(narrow) * (src > 0 ? src : 0.25 * src);
}

void check_formula(const Edges& edges, std::int64_t width, Reduce reduce) {
  const Graph graph = edges.graph();
  Values degrees(edges.num_dst);
  for (const std::int64_t dst : edges.dst) ++degrees[dst];
  const auto reference = [&](const std::vector<Values>& in) {
    Values out(edges.num_dst * width);
    for (std::int64_t e = 0; e < edges.size(); ++e) {
      const double divisor = reduce == Reduce::kMean ? degrees[edges.dst[e]] : 1;
      for (std::int64_t j = 0; j < width; ++j) {
        const std::int64_t at = edges.dst[e] * width + j;
        const double src = in[0][edges.src[e] * width + j];
        out[at] += written_out(src, in[1][at], in[2][e * width + j], in[3][e]) / divisor;
      }
    }
    return out;
  };
  const auto run = [&](const std::vector<Tensor>& in) {
    return aggregate_formula(graph, formula_of_all_operations(), in, reduce);
  };
  check_op(
      {{{edges.num_src, width}, {edges.num_dst, width}, {edges.size(), width}, {edges.size(), 1}},
       run,
       reference});
}

TEST(FormulaOnTheCpu, MatchesTheMessageWrittenOut) {
  for (const std::int64_t width : {1, 3, 37}) {
    check_formula(Edges::random({14, 9}, 60, true, 1), width, Reduce::kSum);
  }
  check_formula(Edges::random({14, 9}, 60, false, 2), 8, Reduce::kMean);
  check_formula(Edges::parse("", {2, 3}), 4, Reduce::kMean);
  check_formula(Edges::with_hubs({20, 15}, false, 3), 2, Reduce::kSum);
}

TEST(FormulaOnTheCpu, NamesWhatIsWrong) {
  using enum Operation;
  const auto running = [](const std::vector<nearhop::Formula::Step>& steps, std::int64_t rows = 2,
                          Reduce reduce = Reduce::kSum) {
    return [=] {
      aggregate_formula(graph_of("0>1", 2), {{Side::kSrc}, steps}, {zeros({{rows, 3}})}, reduce);
    };
  };
  EXPECT_THAT(running({}), refuses("no steps"));
  EXPECT_THAT(running({{kOperand, 1}}), refuses("step 0 reads operand 1 of 1"));
  EXPECT_THAT(running({{kOperand}, {kAdd, 0, 1}}), refuses("step 1 must use earlier steps"));
  EXPECT_THAT(running({{kOperand}, {kTanhGrad}}), refuses("step 1 has no gradient"));
  EXPECT_THAT(running({{kOperand}}, 5), refuses("operand 0 must be float32[2, 3]"));
  EXPECT_THAT(running({{kOperand}}, 2, Reduce::kMax), refuses("sum or mean"));
}

}  // namespace
}  // namespace nearhop::test
