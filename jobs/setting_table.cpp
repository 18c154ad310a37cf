// Each setting once: its help, its range, and the runs that it applies to.
#include <nearhop/jobs/settings.h>
#include <nearhop/jobs/situation.h>
#include <nearhop/models/precision.h>

namespace nearhop {
namespace {

using Range = Setting::Range;
using Scope = Setting::Scope;

constexpr double kMaxInt = std::numeric_limits<int>::max();
constexpr Range kShare{0, 1};
constexpr Range kCount{0, kMaxInt};
constexpr Range kPositiveCount{1, kMaxInt};

Range one_of(std::span<const std::string_view> choices) { return {.choices = choices}; }

Scope models_with(std::string_view option, std::string_view description) {
  return {description, [option](const Situation& run, const Recipe&) { return run.takes(option); }};
}

Scope jobs(std::vector<Job> some, std::string_view description) {
  return {description, [some = std::move(some)](const Situation& run, const Recipe&) {
            return std::ranges::count(some, run.job) > 0;
          }};
}

// Links have vectors of the hidden width, and so has an embedding of the nodes.
bool has_hidden_width(const Situation& run, const Recipe& recipe) {
  return run.job != Job::kNodes ||
         (run.takes("hidden_channels") && (!run.is_one_layer(recipe) || !run.x.defined()));
}

// Each layer of GIN has a hidden one inside.
Scope hidden_layers_with(std::string_view option, std::string_view description) {
  return {description, [option](const Situation& run, const Recipe& recipe) {
            return run.takes(option) && (!run.is_one_layer(recipe) || run.takes("train_eps"));
          }};
}

std::vector<Setting> make_table() {
  using enum Job;
  using R = Recipe;
  const Scope attention = models_with("heads", "a model with attention");
  const Scope stacks = models_with("norm", "a model that is a stack of layers");
  const Scope graphs = jobs({kGraphs}, "the task graphs");
  const Scope gcnii = models_with("theta", "gcnii");
  constexpr std::string_view kModel = "Model";
  constexpr std::string_view kTask = "Task";
  constexpr std::string_view kTraining = "Training";
  // clang-format off
  return {
      {"task", kTask, "What to predict", &R::task, one_of(kTaskNames)},
      {"model", kModel, "The kind of model", &R::model, one_of(kModelKindNames)},
      {"layers", kModel, "Number of layers, or of hops", &R::layers, {1, 10'000}},
      {"hidden", kModel, "Width of the hidden layers, for each head", &R::hidden, {1},
       {"a model with hidden layers", has_hidden_width}},
      {"heads", kModel, "Attention heads of the hidden layers", &R::heads, {1, 4096},
       {"a model with attention and hidden layers", [](const Situation& run, const R& r) {
          return run.takes("heads") && has_hidden_width(run, r); }}},
      {"activation", kModel, "After each hidden layer", &R::activation, one_of(kActivationNames),
       hidden_layers_with("act", "a model with hidden layers")},
      {"norm", kModel, "Before each activation", &R::norm, one_of(kNormNames),
       hidden_layers_with("norm", "a model that is a stack of layers, some of them hidden")},
      {"residual", kModel, "Add each hidden layer's input to its result", &R::residual, {}, stacks},
      {"jk", kModel, "Jumping knowledge", &R::jk, one_of(kJkNames), stacks},
      {"aggr", kModel, "How messages are combined", &R::aggr, one_of(kReduceNames),
       models_with("aggr", "sage, graphconv or rgcn")},
      {"train_eps", kModel, "Learn the weight of a node's own features", &R::train_eps, {},
       models_with("train_eps", "gin or gine")},
      {"bases", kModel, "Matrices that all relations share; 0: one each", &R::bases, kCount,
       models_with("num_bases", "rgcn")},
      {"steps", kModel, "Steps of propagation", &R::steps, {0, 10'000}, models_with("K", "appnp")},
      {"alpha", kModel, "Share of the first representation that is restored", &R::alpha, kShare,
       models_with("alpha", "appnp or gcnii")},
      {"theta", kModel, "Strength of the layers' weights", &R::theta, {}, gcnii},
      {"dropout", kModel, "Dropout after each hidden layer", &R::dropout, kShare,
       {"a model with hidden layers", [](const Situation& run, const R& r) {
          return run.takes("dropout") && !run.is_one_layer(r); }}},
      {"input_dropout", kModel, "Dropout on the features", &R::input_dropout, kShare,
       models_with("input_dropout", "a model with features")},
      {"attention_dropout", kModel, "Dropout on attention weights", &R::attention_dropout, kShare,
       attention},
      {"edge_dropout", kModel, "Dropout on edges", &R::edge_dropout, kShare,
       models_with("edge_dropout", "appnp")},
      {"scaling", kModel, "Rows to sum 1, or columns to variance 1", &R::scaling,
       one_of(kScalingNames),
       {"real-valued features", [](const Situation& run, const R&) { return run.x.defined(); }}},

      {"pooling", kTask, "How a graph's nodes become one row", &R::pooling,
       one_of(std::span(kReduceNames).first(3)), graphs},
      {"pool_layers", kTask, "Pool and score every layer, as the GIN paper does", &R::pool_layers,
       {}, {"the task graphs, and a stack without --jk", [](const Situation& run, const R& r) {
          return run.job == kGraphs && run.takes("jk") && r.jk == "none"; }}},
      {"readout_dropout", kTask, "Dropout after pooling", &R::readout_dropout, kShare, graphs},
      {"negatives", kTask, "Negatives for each link", &R::negatives, {1, 10'000},
       jobs({kLinks, kTriples}, "the task links, on a graph or on triples")},
      {"val_share", kTask, "Share of the links to validate on", &R::val_share, kShare,
       jobs({kLinks, kRecommendation}, "the task links, on a graph or on interactions")},
      {"test_share", kTask, "Share of the links to test on", &R::test_share, kShare,
       jobs({kLinks}, "the task links, on a graph")},
      {"embedding_decay", kTask, "L2 penalty on the embeddings of a batch", &R::embedding_decay, {},
       jobs({kRecommendation}, "interactions of users and items")},

      {"optimizer", kTraining, "The optimiser", &R::optimizer, one_of(kOptimizerNames)},
      {"lr", kTraining, "Learning rate", &R::lr},
      {"weight_decay", kTraining, "Weight decay", &R::weight_decay},
      {"conv_weight_decay", kTraining, "Weight decay of the convolutions", &R::conv_weight_decay,
       {}, gcnii},
      {"schedule", kTraining, "How the rate falls", &R::schedule, one_of(kScheduleNames)},
      {"halve_every", kTraining, "Epochs between halvings", &R::halve_every, kPositiveCount,
       {"--schedule step", [](const Situation&, const R& r) { return r.schedule == "step"; }}},
      {"warmup", kTraining, "Epochs over which the rate first rises", &R::warmup, kCount},
      {"clip", kTraining, "Largest norm of a gradient; 0: any", &R::clip},
      {"precision", kTraining, "Of the activations; the weights are always float32", &R::precision,
       one_of(kPrecisionNames)},
      {"batch_size", kTraining, "Nodes, links or graphs in each step; 0: all", &R::batch_size},
      {"fanouts", kTraining, "Neighbours to sample at each hop, such as 15,10; -1: all", &R::fanouts,
       {}, {"--batch-size, and nodes or links without types", [](const Situation& run, const R& r) {
          return r.batch_size > 0 && run.job != kGraphs && run.job != kTriples; }}},
      {"metric", kTraining, "Chooses the best epoch", &R::metric, one_of(kMetricNames)},
      {"validate_every", kTraining, "Epochs between validations", &R::validate_every,
       kPositiveCount},
      {"epochs", kTraining, "The most epochs to run", &R::epochs, kPositiveCount},
      {"patience", kTraining, "Stop after this many epochs without progress; 0: never",
       &R::patience, kCount},
      {"seed", kTraining, "Seed of every random choice", &R::seed}};
  // clang-format on
}

}  // namespace

std::span<const Setting> all_settings() {
  static const std::vector<Setting> table = make_table();
  return table;
}

}  // namespace nearhop
