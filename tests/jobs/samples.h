// Small data for each task, with a pattern that a model can learn.
#pragma once

#include <nearhop/datasets/generator.h>
#include <nearhop/datasets/split.h>
#include <nearhop/jobs/settings.h>

#include "support/expect.h"

namespace nearhop::test {

inline Dataset small_graph(std::int64_t nodes = 600) {
  return generate_dataset({.num_nodes = nodes,
                           .num_edges = 10 * nodes,
                           .num_features = 16,
                           .num_classes = 4,
                           .homophily = 0.9});
}

/// Paths (class 0) and rings (class 1) whose nodes all look alike, so only the edges tell.
inline GraphCollection paths_and_rings(std::int64_t count = 60) {
  std::vector<GraphBatch> graphs;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t size = 4 + i / 2 % 5;
    Ints src;
    Ints dst;
    for (std::int64_t node = 0; node < size - 1 + i % 2; ++node) {
      src.push_back(node);
      dst.push_back((node + 1) % size);
    }
    graphs.push_back({.graph = to_undirected(Graph::from_edges(Tensor::of(src), Tensor::of(dst))),
                      .x = Tensor::full({{size, 1}}, 1),
                      .y = Tensor::of(Ints{i % 2})});
  }
  GraphCollection data;
  static_cast<GraphBatch&>(data) = batch_graphs(graphs);
  data.num_classes = 2;
  data.class_labels = {-1, 1};
  const Split split = random_split(data.y);
  data.train = split.train;
  data.val = split.val;
  data.test = split.test;
  return data;
}

inline Triples triples_of(const std::vector<std::array<std::int64_t, 3>>& facts) {
  std::array<Ints, 3> columns;
  for (const auto& fact : facts) {
    for (int i = 0; i < 3; ++i) columns[i].push_back(fact[i]);
  }
  return {Tensor::of(columns[0]), Tensor::of(columns[1]), Tensor::of(columns[2])};
}

/// Entities in six groups. Relation 0 joins each group to itself, and relation 1 to its partner.
inline KnowledgeGraph grouped_entities() {
  constexpr std::int64_t kEntities = 30;
  KnowledgeGraph data{
      .entities = {}, .relations = {"same", "partner"}, .train = {}, .val = {}, .test = {}};
  std::array<std::vector<std::array<std::int64_t, 3>>, 3> parts;
  for (std::int64_t head = 0; head < kEntities; ++head) {
    data.entities.push_back("e" + std::to_string(head));
    for (std::int64_t tail = 0; tail < kEntities; ++tail) {
      const std::int64_t relation = (head % 6) ^ (tail % 6);
      const std::int64_t draw = RandomKey(1).below(head * kEntities + tail, 10);
      if (relation < 2) parts[draw < 2 ? draw + 1 : 0].push_back({head, relation, tail});
    }
  }
  data.train = triples_of(parts[0]);
  data.val = triples_of(parts[1]);
  data.test = triples_of(parts[2]);
  return data;
}

/// Each of 40 users chooses most of the 20 items of its own taste, out of 160.
inline Interactions tastes() {
  constexpr std::int64_t kUsers = 40;
  constexpr std::int64_t kItems = 160;
  std::array<Ints, 2> users;
  std::array<Ints, 2> items;
  Ints nodes;
  for (std::int64_t user = 0; user < kUsers; ++user) {
    for (std::int64_t item = user % 8; item < kItems; item += 8) {
      const int part = RandomKey(2).below(user * kItems + item, 5) == 0 ? 1 : 0;
      users[part].push_back(user);
      items[part].push_back(item);
      if (part == 0) nodes.push_back(kUsers + item);
    }
  }
  const auto by_user = [&](int part) {
    return Graph::from_edges(Tensor::of(items[part]), Tensor::of(users[part]),
                             NodeCounts(kItems, kUsers));
  };
  return {mirror(Graph::from_edges(Tensor::of(users[0]), Tensor::of(nodes), kUsers + kItems)),
          by_user(0), by_user(1)};
}

/// Each task, in each way of batching it.
struct Case {
  std::string name;
  Data (*data)();
  Settings settings;
  bool is_planned = false;

  Recipe recipe(int epochs) const {
    Recipe result = choose_recipe(data(), settings);
    result.hidden = 16;
    result.lr = 0.03;
    result.epochs = epochs;
    return result;
  }
};

inline std::ostream& operator<<(std::ostream& out, const Case& task) { return out << task.name; }

inline std::vector<Case> every_task() {
  const auto graph = []() -> Data { return small_graph(200); };
  const auto graphs = []() -> Data { return paths_and_rings(); };
  const auto facts = []() -> Data { return grouped_entities(); };
  const auto choices = []() -> Data { return tastes(); };
  const Settings::value_type links{"task", "links"};
  const Settings::value_type whole{"batch_size", 0};
  const Settings::value_type batches{"batch_size", 100};
  const Settings::value_type cosine{"schedule", "cosine"};
  const Settings::value_type often{"validate_every", 2};
  return {{"Nodes", graph, {{"norm", "batch"}, cosine, {"clip", 0.5}}, true},
          {"SampledNodes", graph, {{"model", "sage"}, {"batch_size", 50}, {"fanouts", "3,3"}}},
          // Batch norm's running statistics catch up only as the rate falls.
          {"Graphs", graphs, {whole, {"readout_dropout", 0.1}, {"layers", 2}, cosine}, true},
          {"BatchesOfGraphs", graphs, {{"batch_size", 12}, {"pool_layers", true}}},
          {"Links", graph, {links, {"negatives", 2}}, true},
          {"BatchesOfLinks", graph, {links, {"batch_size", 300}}},
          {"SampledLinks", graph, {links, {"batch_size", 300}, {"fanouts", "5,5"}}},
          {"Recommendation", choices, {whole, often}},
          {"BatchesOfRecommendation", choices, {batches, often}},
          {"SampledRecommendation", choices, {batches, often, {"fanouts", "4,4,4"}}},
          {"Triples", facts, {often}},
          {"BatchesOfTriples", facts, {batches, often, {"bases", 3}}}};
}

inline void expect_same_state(const TrainedModel& a, const TrainedModel& b) {
  const std::vector<NamedTensor> actual = a.model->state_dict();
  const std::vector<NamedTensor> expected = b.model->state_dict();
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(same_bits(actual[i].tensor, expected[i].tensor)) << expected[i].name;
}

}  // namespace nearhop::test
