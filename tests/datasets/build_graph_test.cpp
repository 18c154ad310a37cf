// Every way from rows to a graph, against a dictionary and a sort.
#include <nearhop/datasets/ingest/bounded.h>
#include <nearhop/datasets/ingest/id_table.h>
#include <nearhop/graph/pairs/sort.h>

#include <fstream>
#include <map>
#include <random>
#include <set>

#include "support/expect.h"

namespace nearhop::test {
namespace {

struct Row {
  std::string src;
  std::string dst;
  float weight = 1;
};
using Rows = std::vector<Row>;
using Edge = std::tuple<NodeId, NodeId, float>;  // the destination first, as in CSR order
using Name = std::tuple<Side, std::size_t, std::string>;

struct Plain {
  std::vector<Name> names;
  std::vector<Edge> edges;
  EdgeCounts counts;

  bool operator==(const Plain&) const = default;
};

struct Kind {
  Pairing pairing;
  bool is_weighted;
  bool is_bipartite;
};

std::vector<Edge> edges_of(const Graph& graph) {
  const auto src = graph.edges().src.to_vector<NodeId>();
  const auto dst = graph.edges().dst.to_vector<NodeId>();
  const auto weight =
      graph.is_weighted() ? graph.weight().to_vector<float>() : std::vector(src.size(), 1.0F);
  std::vector<Edge> edges(src.size());
  for (std::size_t e = 0; e < src.size(); ++e) edges[e] = {dst[e], src[e], weight[e]};
  return edges;
}

Plain plain(const Graph& graph, const Ids& ids, const EdgeCounts& counts) {
  Plain result{{}, edges_of(graph), counts};
  for (std::int64_t node = 0; node < ids.size(); ++node) {
    result.names.emplace_back(ids.side(node), ids[node].size(), ids[node]);
  }
  return result;
}

// With kAsGiven, its edges are in the order of the rows.
Plain oracle(const Rows& rows, const Kind& kind) {
  const auto ends = [&](const Row& row) {
    return std::pair<Name, Name>{
        {Side::kSource, row.src.size(), row.src},
        {kind.is_bipartite ? Side::kTarget : Side::kSource, row.dst.size(), row.dst}};
  };
  std::map<Name, NodeId> nodes;
  for (const Row& row : rows) nodes.insert({{ends(row).first, 0}, {ends(row).second, 0}});
  Plain result{{}, {}, {.rows = std::ssize(rows)}};
  for (auto& [name, node] : nodes) {
    node = static_cast<NodeId>(result.names.size());
    result.names.push_back(name);
  }
  std::multiset<Edge> given;
  std::multiset<Edge> images;
  for (const Row& row : rows) {
    const NodeId src = nodes[ends(row).first];
    const NodeId dst = nodes[ends(row).second];
    given.insert(result.edges.emplace_back(dst, src, kind.is_weighted ? row.weight : 1));
    if (src != dst) images.emplace(src, dst, kind.is_weighted ? row.weight : 1);
  }
  const bool is_undirected = kind.pairing == Pairing::kUndirected;
  if (is_undirected) {
    result.counts.lists_both_directions = !images.empty() && std::ranges::includes(given, images);
    if (!result.counts.lists_both_directions) given.merge(images);
  }
  if (kind.pairing != Pairing::kAsGiven) {
    std::map<std::pair<NodeId, NodeId>, double> totals;
    for (const auto& [dst, src, weight] : given) totals[{dst, src}] += weight;
    result.edges.clear();
    result.counts.merged_rows = result.counts.rows;
    for (const auto& [pair, total] : totals) {
      result.edges.emplace_back(pair.first, pair.second, kind.is_weighted ? total : 1);
      if (!is_undirected || pair.first <= pair.second) --result.counts.merged_rows;
    }
  }
  for (const auto& [dst, src, weight] : result.edges)
    result.counts.self_loops += src == dst ? 1 : 0;
  return result;
}

// Ids on both sides of the length that fits in a slot, which share long stretches.
std::string random_id(std::mt19937& random, unsigned variety) {
  const std::array<std::string, 6> stems{"",         "00",        "é",
                                         "user_000", "user_0000", std::string(40, 'x')};
  const unsigned number = random() % (1 + random() % variety);
  return stems.at(random() % stems.size()) + std::to_string(number);
}

// With a hub, and one pair that is repeated more often than a small room holds. The weights differ
// so much in size that their sum depends on its order.
Rows random_rows(std::mt19937& random, int count, unsigned variety) {
  Rows rows;
  while (std::ssize(rows) < count) {
    const unsigned role = random() % 8;
    const std::array weights{1e20F, -1e20F, 1.0F, 0.25F, 3.0F, -0.0F};
    rows.push_back({role == 0 ? "7" : random_id(random, variety),
                    role < 3 ? "hub" : random_id(random, variety), weights.at(random() % 6)});
  }
  return rows;
}

class BuildGraphOnTheCpu : public ::testing::Test {
 protected:
  // With so small a buffer, several files take several rounds, between which ids can be spilled.
  EdgeSource source(const Rows& rows, const Kind& kind, std::size_t num_files = 1) const {
    InputPaths paths;
    for (std::size_t part = 0; part < num_files; ++part) {
      std::ofstream file(paths.emplace_back(folder.path() / (std::to_string(part) + ".csv")));
      file << "source,target,weight\n";
      for (auto row = rows.size() * part / num_files; row < rows.size() * (part + 1) / num_files;
           ++row) {
        file << rows[row].src << ',' << rows[row].dst << ',' << rows[row].weight << '\n';
      }
    }
    return EdgeSource(paths, {.weight = kind.is_weighted ? "weight" : "none",
                              .bipartite = kind.is_bipartite,
                              .buffer_bytes = 1});
  }

  void check(Rows rows, const Kind& kind, std::mt19937& random) const {
    Plain expected = oracle(rows, kind);
    EdgeSource first = source(rows, kind, 2);
    const BuiltGraph built = build_graph(first, kind.pairing);
    ASSERT_TRUE(plain(built.graph, built.ids, built.counts) == expected);
    EXPECT_EQ(built.graph.is_weighted(), kind.is_weighted);

    std::ranges::sort(expected.edges);
    const std::filesystem::path path = folder.path() / "graph";
    std::set<std::uint64_t> checksums;
    for (const auto& [room, threads] : {std::pair(64 << 20, 1), std::pair(6 << 10, 3)}) {
      const Threads scope(threads);
      std::ranges::shuffle(rows, random);
      EdgeSource shuffled = source(rows, kind, 5);
      checksums.insert(build_store_in(room, shuffled, path, {.pairing = kind.pairing}).checksum);
      const GraphStore store(path);
      ASSERT_TRUE(plain(store.graph(), store.ids(), store.info().counts) == expected) << room;
    }

    EdgeSource again = source(rows, kind);
    const BuiltGraph as_given = build_graph(again, Pairing::kAsGiven);
    const PairedGraph paired = pair_edges(as_given.graph, kind.pairing);
    EXPECT_TRUE(plain(paired.graph, as_given.ids, paired.counts) == expected);
    save_graph(as_given.graph, path, as_given.ids);
    checksums.insert(
        build_store_in(6 << 10, GraphStore(path), path, {.pairing = kind.pairing}).checksum);
    EXPECT_EQ(checksums.size(), 1);
  }

  TemporaryFolder folder;
};

TEST_F(BuildGraphOnTheCpu, EveryPathGivesTheOraclesGraph) {
  std::mt19937 random(1);  // NOLINT(*-generator-seed)
  for (const Pairing pairing : {Pairing::kAsGiven, Pairing::kDirected, Pairing::kUndirected}) {
    for (const int flags : {0, 1, 2, 3}) {
      SCOPED_TRACE(to_string(pairing) + ", " + std::to_string(flags));
      check(random_rows(random, 2000, flags % 3 == 0 ? 3000 : 20),
            {pairing, flags % 2 == 1, flags >= 2}, random);
    }
  }
  check({{"a", "a"}}, {Pairing::kUndirected, true, false}, random);
}

TEST_F(BuildGraphOnTheCpu, AListOfBothDirectionsEqualsAListOfOne) {
  std::mt19937 random(2);  // NOLINT(*-generator-seed)
  const Kind kind{Pairing::kUndirected, true, false};
  const Rows once = random_rows(random, 1000, 20);
  Rows twice = once;
  for (const Row& row : once) {
    if (row.src != row.dst) twice.push_back({row.dst, row.src, row.weight});
  }
  EXPECT_EQ(oracle(twice, kind).edges, oracle(once, kind).edges);
  check(twice, kind, random);
  twice.back().weight = 5;
  EXPECT_FALSE(oracle(twice, kind).counts.lists_both_directions);
  check(twice, kind, random);
}

TEST_F(BuildGraphOnTheCpu, WeightsThatOverflowAreRefusedAndLeaveNoFile) {
  const Rows rows{{"a", "b", 3e38F}, {"a", "b", 3e38F}};
  const Kind kind{Pairing::kDirected, true, false};
  EdgeSource first = source(rows, kind);
  EXPECT_THAT([&] { build_graph(first, kind.pairing); }, refuses("expected a finite float32"));
  EdgeSource second = source(rows, kind);
  EXPECT_THAT([&] { build_store(second, folder.path() / "graph", {.pairing = kind.pairing}); },
              refuses("expected a finite float32"));
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 1);
}

TEST_F(BuildGraphOnTheCpu, ASurveyCountsFewIdsExactlyAndManyClosely) {
  for (const int count : {1000, 30'000}) {
    Rows rows(count);
    for (int row = 0; row < count; ++row) {
      rows[row] = {std::to_string(100'000 + row), std::to_string(100'000 + row / 2)};
    }
    EdgeSource edges = source(rows, {Pairing::kAsGiven, false, true});
    const InputSize size = survey(edges);
    EXPECT_EQ(size.rows, count);
    EXPECT_NEAR(size.num_ids, 1.5 * count, count == 1000 ? 0 : 0.05 * count);
    EXPECT_NEAR(size.id_bytes, 6 * size.num_ids, 6);
  }
}

TEST(IdTableOnTheCpu, ManyIdsAreNumberedOnceAndSorted) {
  std::mt19937 random(3);  // NOLINT(*-generator-seed)
  std::vector<std::string> padded;
  std::vector<std::string_view> ids;
  padded.reserve(60'000);
  while (ids.size() < padded.capacity()) {
    const std::string id = ids.size() % 1000 == 0
                               ? std::string(kMaxIdBytes - 1, 'y') + random_id(random, 9).back()
                               : random_id(random, 50'000);
    ids.emplace_back(padded.emplace_back(id + std::string(kIdPadding, '?')).data(), id.size());
  }
  const Threads scope(3);
  IdTable table(false);
  std::vector<PlainPair> rows(ids.size());
  parallel_for(std::ssize(ids), 5000, [&](std::int64_t begin, std::int64_t end) {
    const auto part = std::span(ids).subspan(begin, end - begin);
    table.add({.src = part, .dst = part}, &rows[begin]);
  });
  const SortedIds sorted = table.take_sorted();
  const Ids expected = Ids::of(ids);
  ASSERT_EQ(sorted.size(), expected.size());
  std::vector<std::string_view> text_of(sorted.number_limit());
  for (std::int64_t rank = 0; rank < sorted.size(); ++rank) {
    ASSERT_EQ(text_of.at(sorted[rank].number()) = sorted[rank].text(), expected[rank]);
  }
  for (std::size_t row = 0; row < ids.size(); ++row) {
    ASSERT_EQ(text_of.at(PairKeys().src(rows[row].key())), ids[row]);
  }
}

TEST(SortPairsOnTheCpu, BucketsThatOutgrowTheCacheAreSorted) {
  std::mt19937 random(4);  // NOLINT(*-generator-seed)
  const PairKeys keys(kMaxNodes);
  std::vector<WeightedPair> pairs(400'000);
  for (WeightedPair& pair : pairs) {
    const unsigned role = random() % 8;
    pair = {keys.key(role < 3 ? 9 : random() % kMaxNodes, role < 7 ? 5 : random() % kMaxNodes),
            static_cast<float>(random() % 4)};
  }
  std::vector<WeightedPair> out(pairs.size());
  sort_pairs<WeightedPair>({.pieces = {pairs}, .greatest_key = keys.largest()}, out.data());
  EXPECT_TRUE(std::ranges::is_sorted(out, std::less()));
  EXPECT_EQ(RowTally::of<WeightedPair>(out, keys).balance,
            RowTally::of<WeightedPair>(pairs, keys).balance);
}

TEST(IdsOnTheCpu, AreFoundOnTheirOwnSideAndKeepTheirHashes) {
  const Ids users = Ids::of(std::array<std::string_view, 5>{"10", "007", "7", "2", "7"});
  const Ids ids = Ids::bipartite(users, Ids::numbered(3, 7));
  EXPECT_EQ(ids.size(), 7);
  EXPECT_EQ(ids.find("2"), 0);
  EXPECT_EQ(ids.find("007"), 3);
  EXPECT_EQ(ids.find("7"), 1);
  EXPECT_EQ(ids.find("7", Side::kTarget), 4);
  EXPECT_EQ(ids.find("9"), std::nullopt);
  EXPECT_EQ(users.find("7", Side::kTarget), std::nullopt);
  EXPECT_EQ(ids.slice(3, 6).find("8", Side::kTarget), 2);
  EXPECT_EQ(ids.slice(4, 7).hash(0), ids.hash(4));
  // From Python's xxhash.xxh3_64_intdigest("7", seed).
  EXPECT_EQ(ids.hash(1), 0x6eed105b82285faU);
  EXPECT_EQ(ids.hash(4), 0x36e4451cd671299bU);
}

TEST(GraphStoreOnTheCpu, PartsFitTheirBytesAndMakeUpTheWhole) {
  const TemporaryFolder folder;
  const Graph graph = Graph::from_csr(Tensor::of<std::int64_t>({0, 0, 5, 6, 7, 7}),
                                      Tensor::of<NodeId>({0, 1, 1, 2, 2, 0, 1}), 3,
                                      Tensor::of<double>({1, 2, 3, 4, 5, 6, 7}));
  save_graph(graph, folder.path() / "graph");
  const GraphStore store(folder.path() / "graph");
  std::filesystem::remove(folder.path() / "graph");
  EXPECT_EQ(edges_of(store.graph()), edges_of(graph));
  EXPECT_EQ(store.graph().csr_weight().dtype(), DType::kFloat64);
  EXPECT_TRUE(store.graph().structure().src().is_borrowed());
  EXPECT_TRUE(store.ids() == Ids::bipartite(Ids::numbered(3), Ids::numbered(5)));
  EXPECT_TRUE(store.ids(2, 5) == store.ids().slice(2, 5));
  EXPECT_EQ(store.end_of_ids(2, 35), 5);
  EXPECT_EQ(store.end_of_rows(1, 1), 2);
  EXPECT_EQ(store.end_of_rows(2, 48), 4);
  EXPECT_EQ(store.end_of_rows(2, 47), 3);
  EXPECT_EQ(edges_of(store.rows(2, 5)), (std::vector<Edge>{{0, 0, 6}, {1, 1, 7}}));
  EXPECT_EQ(edges_of(store.part_of_row(2, 4)), (std::vector<Edge>{{0, 1, 3}, {0, 2, 4}}));
  EXPECT_THAT([&] { store.rows(2, 6); }, refuses("within 0 to 5, found 2 to 6"));
  EXPECT_THAT([&] { save_graph(graph, folder.path() / "graph", Ids::numbered(5)); },
              refuses("5 ids cannot name 3 sources and 5 destinations"));

  build_store(store, folder.path() / "square", {.pairing = Pairing::kUndirected});
  const Graph square = GraphStore(folder.path() / "square").graph();
  EXPECT_TRUE(square.is_symmetric());
  EXPECT_EQ(edges_of(square).back(), Edge(6, 1, 7));

  save_graph(Graph(), folder.path() / "empty");
  EXPECT_EQ(GraphStore(folder.path() / "empty").graph().num_dst(), 0);
  EXPECT_TRUE(GraphStore(folder.path() / "empty").ids().empty());
}

}  // namespace
}  // namespace nearhop::test
