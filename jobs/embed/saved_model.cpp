#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/features.h>
#include <nearhop/jobs/embed/networks.h>
#include <nearhop/jobs/encoding.h>
#include <nearhop/jobs/predict.h>
#include <nearhop/models/headless.h>
#include <nearhop/models/model_file.h>

namespace nearhop {
namespace {

std::unique_ptr<Model> load_headless(const MethodSettings& settings) {
  const std::filesystem::path& path = settings.files.at("model");
  require(!path.empty(), "embed", "the method model needs a model file");
  const std::unique_ptr<Model> model = load_model(path);
  const Architecture architecture = model->architecture().value_or(Architecture());
  require(!architecture.links || architecture.links->decoder == Decoder::kDot, path.string(),
          "it is a model of triples, which are not edges; nearhop predict writes its vectors");
  return without_head(*model);
}

// The job's own graph, which is how training reads a table too.
Dataset from_tables(const EmbedTask& task, const Model& model, const NodeTables& tables) {
  const ModelOptions options = model.architecture().value_or(Architecture()).options;
  const bool was_directed = tables.edges.directed.value_or(task.size().directed);
  require(was_directed == task.size().directed, "embed",
          "the model was trained on {0} edges; read these as {0} too",
          was_directed ? "directed" : "undirected");
  require(tables.features.empty() == (options.num_nodes > 0), "embed", "the model {}",
          options.num_nodes > 0 ? "takes no features" : "needs features; name a table of them");
  require(options.num_nodes == 0 || !model.task().node_labels.empty() ||
              task.ids() == Ids::numbered(options.num_nodes),
          "embed", "the model knows only the nodes 0 to {}, and these ids are not the same",
          options.num_nodes - 1);
  Dataset data = featureless(task.graph());
  data.source = std::make_shared<const Provenance>(Provenance{.ids = task.ids()});
  if (!tables.features.empty()) data.x = read_features_of(task.ids(), tables);
  return data;
}

Tensor run_model(EmbedTask& task) {
  const MethodSettings& settings = task.settings();
  const std::unique_ptr<Model> model = load_headless(settings);
  model->to(settings.device);
  const DataOptions options = data_options_for(*model, {.features = settings.files.at("features")});
  const InputPaths& inputs = task.inputs();
  // Such a file has the edges as the model knows them, with their directions and attributes.
  const bool is_dataset = inputs.size() == 1 && input_format(inputs) != InputFormat::kTable &&
                          options.tables.features.empty();
  const Data data =
      is_dataset ? read_data(inputs[0], options) : from_tables(task, *model, options.tables);

  Tensor vectors;
  if (const auto* const graphs = std::get_if<GraphCollection>(&data)) {
    const NoGrad no_grad;
    Dataset all = featureless(graphs->graph);
    all.x = graphs->x;
    all.edge_attr = graphs->edge_attr;
    vectors = Encoding(*model, all, settings.device).whole();
  } else {
    vectors = predict(*model, data).back().values;
  }
  require(vectors.rows() == task.size().num_nodes, "embed",
          "the model reads the input as {} nodes, but these options make {} of it", vectors.rows(),
          task.size().num_nodes);
  return vectors.to(DType::kFloat32);
}

MethodNeeds model_needs(const GraphSize& size, const MethodSettings& settings) {
  const std::unique_ptr<Model> model = load_headless(settings);
  const Architecture architecture = model->architecture().value_or(Architecture());
  const ModelOptions& options = architecture.options;
  // A file may hold float64, which is converted and then scaled. A layer holds a few results.
  const std::int64_t inputs = options.in_channels + std::ssize(options.node_categories);
  const std::int64_t edge_inputs =
      options.edge_dim.value_or(0) + std::ssize(options.edge_categories);
  const std::int64_t hidden = options.hidden_channels * (options.num_layers + 3) + 2 * settings.dim;
  const std::int64_t bytes = size_of(model->parameters().front().dtype());
  const std::int64_t edge_bytes =
      96 + 8 * options.heads + (edge_inputs > 0 ? 16 * edge_inputs + bytes * hidden : 0);
  return {.memory_bytes = size.num_nodes * (16 * inputs + bytes * hidden + 256) +
                          size.num_edges * edge_bytes + 4 * bytes * model->num_parameters()};
}

}  // namespace

void require_known_memory(const MethodSettings& settings) {
  const auto refuse = [&](std::string_view what) {
    fail("embed", "{} cannot tell the size of {} beforehand, and so cannot plan for a memory limit",
         settings.method, what);
  };
  if (settings.method == "sage" && !settings.files.at("features").empty()) refuse("its features");
  if (settings.method != "model") return;
  const Architecture architecture =
      load_headless(settings)->architecture().value_or(Architecture());
  if (architecture.kind == ModelKind::kH2gcn) refuse("H2GCN's graph of two hops");
}

EmbedMethod model_method() {
  return {
      .name = "model",
      .parameters = {{"model", "A saved model, whose hidden layer to write",
                      MethodParameter::Kind::kFile},
                     kFeaturesParameter},
      .runs_on_gpu = true,
      .settle =
          [](MethodSettings& settings) { settings.dim = load_headless(settings)->out_channels(); },
      .needs = model_needs,
      .run = run_model};
}

}  // namespace nearhop
