// Graphs that are built and derived on the device equal those of the CPU.
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/gpu/runs.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/schedule.h>

#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

void expect_same(const Graph& on_device, const Graph& on_cpu) {
  EXPECT_EQ(on_device.device(), device());
  Edges actual = Edges::of(on_device);
  Edges expected = Edges::of(on_cpu);
  EXPECT_TRUE(close(std::exchange(actual.weight, {}), std::exchange(expected.weight, {}), 1e-6));
  EXPECT_EQ(actual, expected);
  EXPECT_TRUE(same_bits(on_device.structure().offsets(), on_cpu.structure().offsets()));
  EXPECT_TRUE(same_bits(on_device.structure().src(), on_cpu.structure().src()));
  const auto order_of = [](const Graph& graph) {
    const Tensor edges = counting({{graph.num_edges()}, DType::kInt32}, graph.device());
    return graph.edge_order().defined() ? graph.edge_order() : edges;
  };
  EXPECT_TRUE(same_bits(order_of(on_device), order_of(on_cpu)));
}

TEST(GpuGraph, AgreesWithTheCpuOnRandomGraphs) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const RandomKey key(seed);
    const std::int64_t num_src = 1 + key.below(0, 40);
    const NodeCounts counts(num_src, seed % 3 == 0 ? 1 + key.below(1, 40) : num_src);
    const Edges edges = Edges::random(counts, seed == 1 ? 0 : key.below(2, 900), true, seed);
    const auto build = [&](Device where) {
      const DType index = seed % 2 == 0 ? DType::kInt32 : DType::kInt64;
      const Tensor weight =
          Tensor::of(edges.weight).to(seed % 4 == 1 ? DType::kFloat64 : DType::kFloat32);
      return Graph::from_edges(Tensor::of(edges.src).to(index).to(where),
                               Tensor::of(edges.dst).to(index).to(where), counts,
                               seed % 4 == 3 ? Tensor() : mul(weight, weight).to(where));
    };
    std::vector<std::function<Graph(const Graph&)>> steps{
        [](const Graph& g) { return g; },
        [](const Graph& g) { return g.transposed(); },
        [](const Graph& g) {
          return Graph::from_csr(g.structure().offsets(), g.structure().src(), g.num_src());
        },
        [](const Graph& g) { return with_one_loop_each(g, 2); },
        [](const Graph& g) { return replace_self_loops(g).graph; },
        [](const Graph& g) { return merge_duplicates(g); },
        [](const Graph& g) { return row_normalize(g, DType::kFloat64); },
        [](const Graph& g) { return mean_normalize(g); }};
    if (counts.num_src == counts.num_dst) {
      const Tensor nodes = random_permutation(num_src, key).narrow(0, 0, num_src / 2);
      steps.insert(steps.end(),
                   {[](const Graph& g) { return gcn_normalize(g); },
                    [](const Graph& g) { return to_undirected(g); },
                    [](const Graph& g) { return add_self_loops(g, 3); },
                    [](const Graph& g) { return remove_self_loops(g); },
                    [=](const Graph& g) { return subgraph(g, nodes.to(g.device())); }});
    }
    const Graph on_device = build(device());
    const Graph on_cpu = build(Device{});
    for (const auto& step : steps) {
      SCOPED_TRACE(&step - steps.data());
      expect_same(step(on_device), step(on_cpu));
    }
    expect_same(on_cpu.to(device()), on_cpu);
    EXPECT_EQ(ints(replace_self_loops(on_device).kept), ints(replace_self_loops(on_cpu).kept));
    EXPECT_EQ(ints(replace_self_loops(on_device).replaced),
              ints(replace_self_loops(on_cpu).replaced));
  }
}

TEST(GpuRuns, FollowTheRowScheduleOnceItIsEarned) {
  if constexpr (kHasGpu) {
    const Graph graph =
        is_emulated() ? with_communities(40'000, 400'000) : with_communities(400'000, 8'000'000);
    const Structure& structure = graph.structure();
    ASSERT_FALSE(std::span(row_schedule(structure).order).empty());
    const gpu::Runs* const plain = &gpu::runs_of(structure, 512, false);
    const gpu::Runs* const scheduled = &gpu::runs_of(structure, 512, true);
    EXPECT_NE(plain, scheduled);
    EXPECT_EQ(&gpu::runs_of(structure, 512), plain);

    const Tensor x = random_input({graph.num_src(), 2, 4}, 0);
    const Tensor expected = spmm(graph, x, {.tuning = {.schedule = false}});
    EXPECT_TRUE(same_bits(spmm(graph, x, {.tuning = {.schedule = true}}), expected));
    for (int use = 0; use < 40; ++use) gpu::runs_of(structure, 512);
    EXPECT_EQ(&gpu::runs_of(structure, 512), scheduled);
    EXPECT_EQ(&gpu::runs_of(structure, 4), plain);
  }
}

}  // namespace
}  // namespace nearhop::test
