// Everything that decides a training run, and defaults for it that suit the data.
#pragma once

#include <nearhop/graph/scaling.h>
#include <nearhop/jobs/data.h>
#include <nearhop/jobs/train.h>

#include <array>
#include <memory>
#include <optional>
#include <string>

namespace nearhop {

inline constexpr std::array<std::string_view, 3> kTaskNames{"nodes", "links", "graphs"};
inline constexpr std::array<std::string_view, 3> kOptimizerNames{"adam", "adamw", "sgd"};
inline constexpr std::array<std::string_view, 3> kScheduleNames{"constant", "step", "cosine"};

/// The members are the flags of `nearhop train`, which docs/cli.md describes. One that does not
/// apply to the model or the task must be left as it is here.
struct Recipe {
  /// Empty to tell it from the data.
  std::string task{};
  std::string model = "gcn";
  int layers = 2;
  /// Of each head.
  std::int64_t hidden = 64;
  /// Of the hidden layers. The output layer has one.
  std::int64_t heads = 1;
  std::string activation = "relu";
  std::string norm = "none";
  bool residual = false;
  std::string jk = "none";
  /// Empty for the layer's own.
  std::string aggr{};
  bool train_eps = false;
  int bases = 0;
  int steps = 10;
  double alpha = 0.1;
  double theta = 0.5;
  double dropout = 0.5;
  double input_dropout = 0;
  double attention_dropout = 0;
  double edge_dropout = 0;
  Scaling scaling = Scaling::kColumns;

  std::string pooling = "sum";
  bool pool_layers = false;
  double readout_dropout = 0;

  int negatives = 1;
  double val_share = 0.05;
  double test_share = 0.1;
  double embedding_decay = 1e-4;

  /// "sgd" has momentum 0.9.
  std::string optimizer = "adam";
  double lr = 0.01;
  double weight_decay = 0;
  double conv_weight_decay = 0;
  std::string schedule = "constant";
  int halve_every = 50;
  int warmup = 0;
  double clip = 0;
  std::string precision = "fp32";
  std::int64_t batch_size = 0;
  std::vector<int> fanouts{};
  /// Empty for the task's usual one.
  std::string metric{};
  int validate_every = 1;
  int epochs = 200;
  int patience = 100;
  std::uint64_t seed = 0;
  /// Where to train. By default, where the graph is.
  std::optional<Device> device{};
  /// The processes that train together, as docs/cluster.md describes. By default, this one alone.
  const Ranks* ranks = nullptr;
};

/// Depends only on the model, the task, the kind of features and the number of training labels;
/// docs/cli.md has the rule. The model and the task may be left for the data to tell.
Recipe default_recipe(const Data& data, std::string_view model = {}, std::string_view task = {});

struct TrainedModel {
  /// Works in the data's own units, and is ready for save_model(). For links it is a LinkModel.
  std::unique_ptr<Model> model;
  TrainResult result;
};

/// Seeds the random state, scales the features, builds the model and trains it. Throws OutOfMemory
/// at once if the run cannot fit. Moving `data` in frees the unscaled features. The settings and
/// the data's fingerprint join the identity of any checkpoint.
TrainedModel train(const Recipe& recipe, Data data, RunOptions options = {});

}  // namespace nearhop
