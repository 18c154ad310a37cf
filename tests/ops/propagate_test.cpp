#include <numeric>

#include "support/edge_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

Tensor source(const Tensor& x_j, const Tensor& /*x_i*/, const Tensor& /*edge*/) { return x_j; }

class Propagate : public ::testing::TestWithParam<const char*> {};

TEST_P(Propagate, DifferentiatesItsOperandsAndWhatTheMessageCaptures) {
  const Reduce reduce = parse_reduce(GetParam());
  const Edges edges = Edges::random({23, 17}, 300, true, 0);
  const Graph graph = edges.graph();
  // With 20 edges a block, some rows share one and others are split over several.
  for (const std::int64_t block_edges : {20, 1000}) {
    check_op({.shapes = {{23, 4}, {17, 3}, {300, 2}, {5, 7}, {5, 2}},
              .run =
                  [&](const auto& in) {
                    const auto message = [leaf = in[3], derived = mul(in[4], 2)](
                                             const auto& x_j, const auto& x_i, const auto& edge) {
                      return linear(
                          concat({x_j, x_i}), leaf,
                          {.addend = linear(edge, derived), .activation = Activation::kTanh});
                    };
                    return propagate(graph, message, in[0], {in[1], in[2], reduce, block_edges});
                  },
              .reference =
                  [&](const auto& in) {
                    using namespace reference;
                    Values ends;
                    for (std::int64_t e = 0; e < edges.size(); ++e) {
                      ends = joined(joined(std::move(ends), gather(in[0], {edges.src[e]}, 4)),
                                    gather(in[1], {edges.dst[e]}, 3));
                    }
                    const Values sent =
                        add(linear(ends, in[3], 7, 5), linear(in[2], mul(in[4], {2}), 2, 5));
                    return scatter(activate(sent, Activation::kTanh), edges.dst, 17, 5, reduce);
                  }});
  }
}

TEST_P(Propagate, AgreesWithSpmmOnTiesAndWithoutEdges) {
  const Reduce reduce = parse_reduce(GetParam());
  for (const Graph& graph :
       {Edges::random(9, 70, false, 1).graph(), graph_of("", 9), graph_of("", {9, 0})}) {
    const Tensor x = leaf(matrix_of({1, 2, 2, 1, 1, 2, 1, 2, 2}));
    const Tensor ours = propagate(graph, source, x, {.reduce = reduce, .block_edges = 4});
    const Tensor theirs = spmm(graph, x, {.reduce = reduce});
    EXPECT_TRUE(close(values(ours), values(theirs)));
    EXPECT_TRUE(close(values(gradients({&ours, 1}, {theirs}, {&x, 1})[0]),
                      values(gradients({&theirs, 1}, {theirs}, {&x, 1})[0])));
  }
}

INSTANTIATE_TEST_SUITE_P(All, Propagate, ::testing::Values("sum", "mean", "max", "min"),
                         [](const auto& instance) { return instance.param; });

TEST(PropagateMessage, MayCaptureATensorAndOneDerivedFromIt) {
  const Tensor w = leaf(full({}, 3));
  const Tensor square = mul(w, w);
  const auto message = [&](const auto& x_j, const auto&, const auto&) {
    return mul(mul(x_j, w), square);
  };
  sum(propagate(graph_of("0>1 1>1", 2), message, vector_of({1, 10}), {.block_edges = 1}))
      .backward();
  EXPECT_EQ(w.grad().item(), 11 * 3 * 9);
}

TEST(PropagateMessage, GetsTheIntegersOfEachDestination) {
  const Graph graph = Edges::random({23, 17}, 300, false, 5).graph();
  const Tensor table = random_input({17, 3}, 0);
  Ints numbers(17);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto message = [&](const auto&, const auto& x_i, const auto&) {
    return gather(table, x_i);
  };
  const Tensor out =
      propagate(graph, message, {}, {.x_dst = tensor_of(numbers), .block_edges = 20});
  EXPECT_TRUE(close(values(out), values(mul(table, graph.in_degrees().to(table.dtype())))));
}

TEST(PropagateMessage, GetsTheSameDropoutAgainInTheBackwardPass) {
  const Graph graph = Edges::random(30, 500, false, 2).graph();
  const Tensor x = leaf(random_input({30, 6}, 0));
  const auto message = [](const auto& x_j, const auto&, const auto&) { return dropout(x_j, 0.5); };
  const Tensor out = propagate(graph, message, x, {.block_edges = 32});
  EXPECT_FALSE(same_bits(propagate(graph, message, x, {.block_edges = 32}), out));
  const std::uint64_t drawn = random_state().keys_drawn;
  sum(out).backward();
  EXPECT_EQ(random_state().keys_drawn, drawn);
  // The result is linear in x only for one mask.
  EXPECT_NEAR(sum(mul(x.grad(), x)).item(), sum(out).item(), 1e-3);
}

TEST(PropagateMessage, IsRefusedIfItMixesEdges) {
  const auto over_all = [](const Tensor& x, Reduce reduce) {
    const Tensor one_group = zeros({{x.rows()}, DType::kInt64});
    return gather(scatter(x, one_group, 1, reduce), one_group);
  };
  for (const Graph& graph : {Edges::random(30, 500, false, 3).graph(), graph_of("0>1 2>1", 30)}) {
    const auto centred = [&](const auto& x_j, const auto&, const auto&) {
      return dropout(sub(x_j, over_all(x_j, Reduce::kMean)), 0.5);
    };
    EXPECT_THAT([&] { propagate(graph, centred, random_input({30, 6}, 0)); },
                refuses("depends on other edges"));
  }
}

TEST(PropagateMessage, MustNotChangeBeforeTheBackwardPass) {
  const Graph graph = graph_of("0>1", 2);
  double factor = 2;
  Tensor w = leaf(full({}, 3));
  const auto message = [&](const auto& x_j, const auto&, const auto&) {
    return mul(mul(x_j, factor), w);
  };
  const Tensor out = sum(propagate(graph, message, vector_of({1, 2})));
  factor = 3;
  EXPECT_THAT([&] { out.backward({}, true); }, refuses("other results now"));
  factor = 2;
  w.copy_from(full({}, 4));
  EXPECT_THAT([&] { out.backward(); }, refuses("has been changed"));
}

TEST(PropagateMessage, MustNotLoseSightOfWhatItCaptured) {
  const Graph graph = graph_of("0>1", 2);
  Tensor w = leaf(full({}, 3));
  const auto uses_w = [&](const auto& x_j, const auto&, const auto&) { return mul(x_j, w); };
  const Tensor before = sum(propagate(graph, uses_w, vector_of({1, 2})));
  w = leaf(full({}, 3));
  EXPECT_THAT([&] { before.backward(); }, refuses("uses other tensors now"));

  Tensor cached;
  const auto caches = [&](const auto& x_j, const auto&, const auto&) {
    if (!cached.defined()) cached = mul(w, w);
    return mul(x_j, cached);
  };
  EXPECT_THAT([&] { sum(propagate(graph, caches, vector_of({1, 2}))).backward(); },
              refuses("uses fewer tensors now"));
}

TEST(PropagateMessage, NeverExistsForAllEdgesAtOnce) {
  const Graph graph = Edges::random(200, 200'000, false, 4).graph();
  const Tensor x = leaf(random_input({200, 64}, 0));
  const auto message = [](const auto& x_j, const auto& x_i, const auto&) { return mul(x_j, x_i); };
  const std::int64_t growth = peak_growth(
      [&] { sum(propagate(graph, message, x, {.x_dst = x, .block_edges = 2000})).backward(); });
  EXPECT_LT(growth, graph.num_edges() * 64 * 4 / 5);
}

TEST(PropagateMessage, MustReturnARowForEachEdge) {
  const Graph graph = graph_of("0>1 1>0", 2);
  const Tensor x = vector_of({1, 2});
  EXPECT_THAT([&] { propagate(graph, [&](auto&&...) { return Tensor(x); }, x); },
              refuses("a row for each of the 37 edges"));
  EXPECT_THAT([&] { propagate(graph, [](auto&&...) { return Tensor(); }, x); },
              refuses("undefined"));
  EXPECT_THAT([&] { propagate(graph, source, x, {.edge = vector_of({1})}); }, refuses("2 edges"));
  EXPECT_THAT([&] { propagate(graph, source, x, {.block_edges = 0}); }, refuses("block_edges"));
}

}  // namespace
}  // namespace nearhop::test
