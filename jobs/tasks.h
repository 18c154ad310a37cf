// The built-in objectives: for nodes, whole graphs and links. Each takes its data from any device
// to the model's, and is evaluated exactly, without sampling.
#pragma once

#include <nearhop/datasets/collection.h>
#include <nearhop/datasets/interactions.h>
#include <nearhop/datasets/link_split.h>
#include <nearhop/datasets/triples.h>
#include <nearhop/jobs/objective.h>
#include <nearhop/models/link_model.h>

#include <memory>

namespace nearhop {

struct Batching {
  /// The nodes, graphs or links of each step. 0 takes all at once.
  std::int64_t batch_size = 0;
  /// For each hop from the seeds outward, the neighbours to sample. Without any, a step on links
  /// encodes the whole graph.
  std::vector<int> fanouts{};
  /// For the order of examples, the neighbours and the negatives.
  std::uint64_t seed = 0;
  /// If given, each of these takes a portion of every batch, and all must pass the same data, or
  /// for a full batch of nodes their parts of it.
  const Ranks* ranks = nullptr;
};

/// The scores for targets of a kind, as Objective::metrics() lists them.
std::vector<Metric> metrics_for(TargetKind kind);

/// Cross-entropy, binary cross-entropy or squared error, as data.target says. For targets that were
/// standardised, `target_std` has each column's divisor, and puts errors back in the data's units.
std::unique_ptr<Objective> node_objective(Model& model, const Dataset& data,
                                          const Batching& batching = {},
                                          std::vector<double> target_std = {});
std::unique_ptr<Objective> graph_objective(Model& model, const GraphCollection& data,
                                           const Batching& batching = {},
                                           std::vector<double> target_std = {});

/// Binary cross-entropy against `negatives` new non-edges for each link. Only split.graph is read
/// in training, and passes messages. MRR ranks a link among all of its part's negatives.
std::unique_ptr<Objective> link_objective(LinkModel& model, const Dataset& data,
                                          const LinkSplit& split, const Batching& batching = {},
                                          int negatives = 1);

struct RecommendationOptions {
  /// The share of data.train that is held out to validate on.
  double val_share = 0.05;
  /// The L2 penalty on the embeddings of each batch's users and items.
  double embedding_decay = 1e-4;
};

/// BPR against one new item for each pair, scored by recall. The model must learn an embedding of
/// each node. No item that a user is known to have is recommended.
std::unique_ptr<Objective> recommendation_objective(LinkModel& model, const Interactions& data,
                                                    const Batching& batching = {},
                                                    const RecommendationOptions& options = {});

/// Binary cross-entropy against `negatives` corruptions of each fact, with messages on
/// training_graph(data). MRR ranks each head and tail among the entities that make no known fact.
std::unique_ptr<Objective> triple_objective(LinkModel& model, const KnowledgeGraph& data,
                                            const Batching& batching = {}, int negatives = 1);

}  // namespace nearhop
