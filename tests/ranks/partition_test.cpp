#include <nearhop/datasets/partition_file.h>
#include <nearhop/jobs/ranks/part.h>

#include <fstream>

#include "ranks/on_ranks.h"
#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

// Eight communities with shuffled numbers, in which a tenth of the edges leave. The later ones are
// denser, so that parts of equal nodes would not have equal edges.
Graph uneven_communities(std::int64_t num_nodes) {
  constexpr std::int64_t kCommunities = 8;
  const RandomKey key(1);
  Edges edges{.num_src = num_nodes, .num_dst = num_nodes};
  for (std::int64_t dst = 0; dst < num_nodes; ++dst) {
    for (std::int64_t i = 0; i < 6 + 3 * (dst % kCommunities); ++i) {
      const auto src = key.below(2 * edges.size(), num_nodes);
      const bool leaves = key.below(2 * edges.size() + 1, 10) == 0;
      edges.src.push_back(leaves ? src : src - src % kCommunities + dst % kCommunities);
      edges.dst.push_back(dst);
    }
  }
  return edges.graph();
}

TEST(PartitionOnTheCpu, EvensOutNodesAndEdgesAndCutsFew) {
  const Graph graph = uneven_communities(4000);
  for (const int num_parts : {2, 3, 4}) {
    std::int64_t cut = 0;
    for (const PartSize& size : measure_parts(graph, partition_graph(graph, num_parts))) {
      EXPECT_LE(size.nodes * num_parts * 100, graph.num_dst() * 102);
      EXPECT_LE(size.edges * num_parts * 100, graph.num_edges() * 102);
      cut += size.cut_edges;
    }
    // Half of what chance would cut.
    EXPECT_LT(cut, graph.num_edges() * (num_parts - 1) / num_parts / 2) << num_parts;
  }
}

TEST(PartitionOnTheCpu, DependsOnTheEdgesAlone) {
  const Graph graph = uneven_communities(8000);
  const TemporaryFolder folder;
  save_graph(graph, folder.path() / "graph.nhg");
  const GraphStore store(folder.path() / "graph.nhg");
  const auto with_threads = [](int count, const RowBlocks& rows) {
    const Threads threads(count);
    return std::pair(partition_graph(rows, 5).checksum(), rows.fingerprint());
  };
  EXPECT_EQ(with_threads(1, graph), with_threads(7, store));
}

TEST(PartitionOnTheCpu, CountsWhatCrosses) {
  const Graph graph = graph_of("0>1 0>1 0>2 3>2 2>0 3>3", 4);
  const auto sizes = measure_parts(graph, Partition::of(Tensor::of(Ints{0, 70, 70, 0}), 71));
  const auto of = [&](int part) {
    return Ints{sizes[part].nodes, sizes[part].edges, sizes[part].cut_edges, sizes[part].ghosts};
  };
  EXPECT_EQ(of(0), (Ints{2, 2, 1, 1}));
  EXPECT_EQ(of(6), (Ints{0, 0, 0, 0}));
  EXPECT_EQ(of(70), (Ints{2, 4, 4, 2}));
}

TEST(PartitionOnTheCpu, LeavesPartsEmptyWhereNodesAreFew) {
  for (const Graph& graph : {Graph(), graph_of("", 1), graph_of("0>1 1>2", 3)}) {
    std::int64_t nodes = 0;
    for (const PartSize& size : measure_parts(graph, partition_graph(graph, 7))) {
      EXPECT_LE(size.nodes, 1);
      nodes += size.nodes;
    }
    EXPECT_EQ(nodes, graph.num_dst());
  }
}

TEST(PartitionOnTheCpu, AFileServesOnlyItsOwnGraph) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "graph.parts";
  const Graph graph = graph_of("0>1 1>0 2>3 3>2", 4);
  const Partition saved = partition_graph(graph, 2);
  save_partition(saved, graph, path);
  EXPECT_EQ(load_partition(path, graph, 2).checksum(), saved.checksum());
  EXPECT_THAT([&] { load_partition(path, graph, 3); }, refuses<FileError>("has 2 parts"));
  EXPECT_THAT([&] { load_partition(path, graph_of("0>2 2>0 1>3 3>1", 4), 2); },
              refuses<FileError>("of another graph"));

  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path));
  for (std::int64_t at = 0; at < bytes; at += 3) {
    save_partition(saved, graph, path);
    std::fstream(path, std::ios::in | std::ios::out).seekp(at).put('\x55');
    EXPECT_THROW(load_partition(path, graph, 2), FileError) << at;
    std::filesystem::resize_file(path, at);
    EXPECT_THROW(load_partition(path, graph, 2), FileError) << at;
  }
}

TEST(PartitionOnTheCpu, ReadsAListOfParts) {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& text) {
    std::ofstream(folder.path() / "list") << text;
    return ints(load_partition(folder.path() / "list", graph_of("0>1", 3), 4).part_of);
  };
  EXPECT_EQ(read("2\r\n0\n1"), (Ints{2, 0, 1}));
  EXPECT_EQ(read("\xEF\xBB\xBFpart\n2\n\n 0\n1.0\n\n"), (Ints{2, 0, 1}));
  EXPECT_THAT([&] { read("0\n-1\n1\n"); }, refuses<FileError>("list: line 2: expected a part"));
  EXPECT_THAT([&] { read("0\n1\n"); }, refuses<FileError>("after 2 rows, but there are 3"));
  EXPECT_THAT([&] { read("0\n1\n1\n1\n"); }, refuses<FileError>("more rows than the 3 nodes"));
  EXPECT_THAT([&] { read("0\n4\n1\n"); }, refuses<FileError>("has 5 parts"));
}

// It has several blocks of rows, and is wide enough for the schedule and for slices.
TEST(OnRanks, APartOfALargeStoreMatchesTheWholeOnTheCpu) {
  constexpr int kRanks = 3;
  if (kIsSanitized || (world().size() != 1 && world().size() != kRanks)) GTEST_SKIP() << "slow";
  const TemporaryFolder folder;
  const Graph edges = uneven_communities(70'000);
  const Tensor x = random_input({edges.num_dst(), 100}, 1);
  save_graph(edges.with_weight(random_input({edges.num_edges()}, 2)), folder.path() / "graph.nhg");
  const GraphStore store(folder.path() / "graph.nhg");
  const Tensor expected = spmm(store.graph(), x);
  on_ranks([&](const Ranks& ranks) {
    if (ranks.size() != kRanks) return;
    const GraphPart part =
        load_part(ranks, store, share_partition(ranks, store), {.numbers_edges = true});
    EXPECT_TRUE(same_bits(part.graph.weight(), gather(store.graph().weight(), part.edges)));
    EXPECT_TRUE(close(values(spmm(part.graph, gather(x, part.nodes))),
                      values(gather(expected, part.nodes))));
  });
}

}  // namespace
}  // namespace nearhop::test
