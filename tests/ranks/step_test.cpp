// Each rank computes the whole graph's result too, and compares its own rows.
#include <nearhop/graph/loops.h>
#include <nearhop/jobs/ranks/part.h>
#include <nearhop/ops/halo/halo.h>

#include "ranks/on_ranks.h"
#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

constexpr std::int64_t kNodes = 90;
constexpr std::int64_t kWidth = 10;
constexpr SpmmTuning kThreeSlices{.feature_tile = 4};

// Node 7 is joined to every node, both ways.
Graph graph_with_a_hub() {
  Edges edges = Edges::random(kNodes, 400, false, 1);
  for (std::int64_t node = 0; node < kNodes; ++node) {
    edges.src.insert(edges.src.end(), {node, 7});
    edges.dst.insert(edges.dst.end(), {7, node});
  }
  for (std::int64_t e = 0; e < edges.size(); ++e) {
    edges.weight.push_back(static_cast<double>(1 + e % 5) / 4);
  }
  return edges.graph();
}

// The last of several ranks gets nothing.
Partition with_an_empty_part(const Ranks& ranks) {
  Ints part_of(kNodes);
  for (std::int64_t node = 0; node < kNodes; ++node) {
    part_of[node] = node % std::max(ranks.size() - 1, 1);
  }
  return Partition::of(Tensor::of(part_of), ranks.size());
}

// From a graph, a row for each node, and a value for each edge.
using OfGraph = std::function<Tensor(const Graph&, const Tensor& x, const Tensor& edge)>;

void expect_as_whole(const OfGraph& function, DType dtype = DType::kFloat64,
                     double tolerance = 1e-12) {
  on_ranks([&](const Ranks& ranks) {
    const Graph whole = graph_with_a_hub();
    const Tensor x = leaf(random_input({kNodes, kWidth}, 2).to(dtype));
    const Tensor edge = leaf(random_input({whole.num_edges()}, 3, accumulator_of(dtype)));
    const Tensor expected = function(whole, x, edge);
    const Tensor grad = random_input(expected.shape(), 4).to(expected.dtype());
    expected.backward(grad);

    const RowBlocks rows(whole.to(Device{}));
    for (const GraphPart& part :
         {load_part(ranks, rows, share_partition(ranks, rows), {.numbers_edges = true}),
          scatter_parts(ranks, ranks.is_first() ? std::optional(rows) : std::nullopt,
                        with_an_empty_part(ranks), {.numbers_edges = true})}) {
      const auto of_nodes = [&](const Tensor& all) {
        return gather(all.detach(), part.nodes.to(device()));
      };
      const auto of_edges = [&](const Tensor& all) {
        return gather(all.detach(), part.edges.to(device()));
      };
      const Tensor own_x = leaf(of_nodes(x));
      const Tensor own_edge = leaf(of_edges(edge));
      const Tensor found = function(part.graph.to(device()), own_x, own_edge);
      EXPECT_EQ(found.spec(), of_nodes(expected).spec());
      EXPECT_TRUE(close(values(found), values(of_nodes(expected)), tolerance));
      found.backward(of_nodes(grad));
      EXPECT_TRUE(close(values(own_x.grad()), values(of_nodes(x.grad())), tolerance));
      if (edge.grad().defined()) {
        EXPECT_TRUE(close(values(own_edge.grad()), values(of_edges(edge.grad())), tolerance));
      }
    }
  });
}

TEST(OnRanks, EveryReducerMatchesTheWholeGraph) {
  for (const Reduce reduce : {Reduce::kSum, Reduce::kMean, Reduce::kMax, Reduce::kMin}) {
    expect_as_whole([=](const Graph& graph, const Tensor& x, const Tensor& edge) {
      const SpmmOptions options{.reduce = reduce, .tuning = kThreeSlices};
      return concat({spmm(graph, x, options), spmm(graph, x.detach(), options),
                     spmm(graph, x, {.message = Message::kSrc, .reduce = reduce}),
                     spmm(graph, x, {.weight = edge, .reduce = reduce, .tuning = kThreeSlices})});
    });
  }
}

TEST(OnRanks, EpiloguesAndTransposesMatchTheWholeGraph) {
  expect_as_whole([](const Graph& graph, const Tensor& x, const Tensor& edge) {
    const SpmmOptions options{.epilogue = {.addend = x,
                                           .bias = random_input({kWidth}, 5, x.dtype()),
                                           .activation = Activation::kElu},
                              .tuning = kThreeSlices};
    // The last two overwrite their operands.
    return concat({spmm(graph, x, options), spmm(graph.transposed(), x, options),
                   spmm(graph.transposed(), x, {.weight = edge}),
                   spmm(graph, x, {.message = Message::kAdd}),
                   spmm_of_part(graph, mul(x, 2), {.tuning = kThreeSlices}),
                   spmm_of_part(graph.transposed(), mul(x, 2), {.tuning = kThreeSlices})});
  });
}

TEST(OnRanks, ScalingsAndLoopsMatchTheWholeGraph) {
  expect_as_whole([](const Graph& graph, const Tensor& x, const Tensor& edge) {
    const WeightedEdges learned = gcn_weights(graph, exp(edge));
    return concat({spmm(gcn_normalize(graph, {.improved = true, .dtype = x.dtype()}), x),
                   spmm(gcn_normalize(graph.unweighted(), {.dtype = x.dtype()}), x),
                   spmm(row_normalize(graph, x.dtype()), x), spmm(add_self_loops(graph, 3), x),
                   spmm(remove_self_loops(graph), x), mul(x, graph.in_degrees().to(x.dtype())),
                   spmm(learned.graph, x, {.weight = learned.weight})});
  });
}

TEST(OnRanks, AttentionAndEdgeOpsMatchTheWholeGraph) {
  expect_as_whole([](const Graph& graph, const Tensor& x, const Tensor& edge) {
    const Tensor heads = x.view({x.rows(), 2, kWidth / 2});
    const Tensor scores = edge_softmax(graph, mul(sddmm(graph, x, mul(x, 0.1)), edge));
    const Tensor per_edge = sddmm(graph, x, x, EdgeOp::kSub);
    const auto flat = [&](const Tensor& result) { return result.view(x.shape()); };
    return concat(
        {flat(attention(graph, heads, mul(heads, 0.5), heads)),
         flat(gat_attention(replace_self_loops(graph).graph, x.narrow(1, 0, 2), x.narrow(1, 2, 2),
                            heads)),
         flat(gatv2_attention(graph, heads, heads, random_input({2, kWidth / 2}, 6, x.dtype()))),
         flat(spmm(graph, heads)), spmm(graph, x, {.weight = scores}),
         gine_aggregate(graph, x, per_edge)});
  });
}

TEST(OnRanks, AMessageFunctionMatchesTheWholeGraph) {
  expect_as_whole([](const Graph& graph, const Tensor& x, const Tensor& /*edge*/) {
    return propagate(
        graph, [](const Tensor& x_j, const Tensor& x_i, const Tensor&) { return mul(x_j, x_i); }, x,
        {.x_dst = x});
  });
}

TEST(OnRanks, SixteenBitRowsMatchTheWholeGraphToRounding) {
  expect_as_whole(
      [](const Graph& graph, const Tensor& x, const Tensor& /*edge*/) {
        return spmm(graph, spmm(graph, x, {.reduce = Reduce::kMean, .tuning = kThreeSlices}),
                    {.dtype = DType::kFloat32});
      },
      DType::kBFloat16, 0.02);
}

TEST(OnRanks, OnlyTheGhostsRowsAreSent) {
  on_ranks([](const Ranks& ranks) {
    const RowBlocks rows(graph_with_a_hub().to(Device{}));
    const Partition partition = share_partition(ranks, rows);
    const Graph part = load_part(ranks, rows, partition).graph.to(device());
    const Halo& halo = halo_of(part);
    EXPECT_EQ(halo.num_ghosts(), measure_parts(rows, partition)[ranks.rank()].ghosts);

    const Tensor x = leaf(random_input({part.num_dst(), kWidth}, 2));
    const Tensor out = spmm(part, x, {.tuning = kThreeSlices});
    EXPECT_EQ(ranks.all_reduce(halo.bytes_sent()),
              ranks.all_reduce(halo.num_ghosts()) * kWidth * 4);
    out.backward(out.detach());
    EXPECT_EQ(halo.bytes_sent(), (halo.num_sent() + halo.num_ghosts()) * kWidth * 4);
  });
}

TEST(OnRanks, APlanRepeatsEachExchangeUnlessItMayHoist) {
  on_ranks([](const Ranks& ranks) {
    const Graph whole = graph_with_a_hub();
    const Tensor x = random_input({kNodes, kWidth}, 2);
    for (const bool may_hoist : {false, true}) {
      const GraphPart part =
          load_part(ranks, whole.to(Device{}), with_an_empty_part(ranks), {.may_hoist = may_hoist});
      const Graph graph = part.graph.to(device());
      const Tensor nodes = part.nodes.to(device());
      const Tensor own = gather(x, nodes);
      double factor = 0;
      const auto two_hops = [&](const Graph& edges, const Tensor& rows) {
        const Tensor scale = step_input({{}}, device(), [&](Tensor& value) {
          *value.mutable_data<float>() = static_cast<float>(factor);
        });
        return spmm(edges.transposed(), mul(spmm(edges, rows, {.tuning = kThreeSlices}), scale),
                    {.tuning = kThreeSlices});
      };
      Plan plan([&] { return std::vector{two_hops(graph, own)}; });
      constexpr std::int64_t kRuns = 5;
      for (int run = 1; run <= kRuns; ++run) {
        factor = run;
        EXPECT_TRUE(close(values(plan.run()[0]), values(gather(two_hops(whole, x), nodes))));
      }
      const Halo& halo = halo_of(graph);
      EXPECT_EQ(
          halo.bytes_sent(),
          ((may_hoist ? 1 : kRuns) * halo.num_sent() + kRuns * halo.num_ghosts()) * kWidth * 4);
    }
  });
}

TEST(Part, RefusesWhatNeedsTheWholeGraph) {
  const RowBlocks rows(graph_with_a_hub().to(Device{}));
  const Graph part = load_part(alone(), rows, partition_graph(rows, 1)).graph.to(device());
  const Tensor x = random_input({kNodes, 2}, 1);
  EXPECT_THAT([&] { spgemm(part, part); }, refuses("spgemm: this needs the whole graph"));
  EXPECT_THAT([&] { mirror(part); }, refuses("mirror: this needs the whole graph"));
  EXPECT_THAT([&] { part.edges(); }, refuses("edges: this needs the whole graph"));
  EXPECT_THAT([&] { part.is_symmetric(); }, refuses("needs the whole"));
  EXPECT_THAT([&] { part.transposed().in_degrees(); }, refuses("needs the whole"));
  EXPECT_THAT([&] { spmm(part.transposed(), x, {.reduce = Reduce::kMean}); },
              refuses("spmm: the transpose of one rank's part"));
  EXPECT_THAT([&] { attention(part.transposed(), x, x, x); }, refuses("attention: the transpose"));
  EXPECT_THAT([&] { spmm(part, x.narrow(0, 0, 3)); }, refuses("spmm: x must have a row for each"));
  EXPECT_THAT([&] { load_part(alone(), rows, partition_graph(rows, 2)); },
              refuses("it has 2 parts, but there are 1 ranks"));
}

}  // namespace
}  // namespace nearhop::test
