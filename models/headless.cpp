#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/models/headless.h>

#include <map>

namespace nearhop {
namespace {

using State = std::map<std::string, Tensor>;

// Makes the linear layer of that name pass its input on.
void make_transparent(const std::string& name, State& state, ModelOptions& options) {
  Tensor& weight = state.at(name + ".weight");
  const std::int64_t width = options.out_channels = weight.cols();
  weight = Tensor::zeros({{width, width}});
  for (std::int64_t i = 0; i < width; ++i) weight.mutable_data<float>()[i * width + i] = 1;
  state[name + ".bias"] = Tensor::zeros({{width}});
}

void remove_output_layer(ModelKind kind, ModelOptions& options, State& state) {
  const bool is_deep = options.num_layers > 1;
  if (kind == ModelKind::kGcnii) return make_transparent("lins.1", state, options);
  if (kind == ModelKind::kH2gcn) return make_transparent("classify", state, options);
  if (kind == ModelKind::kAppnp && is_deep) {
    return make_transparent(fmt::format("mlp.lins.{}", options.num_layers - 1), state, options);
  }
  const bool is_stack = takes_option(kind, "jk");
  if (!is_stack || options.out_channels == 0 || (options.jk == Jk::kNone && !is_deep)) return;
  if (options.jk == Jk::kNone) --options.num_layers;
  options.out_channels = 0;
  options.output_heads.reset();
}

}  // namespace

std::unique_ptr<Model> without_head(const Model& model) {
  const std::optional<Architecture> whole = model.architecture();
  if (!whole) fail("without_head", "the model must be a built-in one");
  const bool has_encoder = whole->links || whole->readout;
  State state;
  for (const auto& [name, tensor] : model.state_dict()) {
    constexpr std::string_view kPrefix = "encoder.";
    if (has_encoder && !name.starts_with(kPrefix)) continue;
    state[name.substr(has_encoder ? kPrefix.size() : 0)] = tensor.detach();
  }
  Architecture architecture{whole->kind, whole->options};
  if (!has_encoder) remove_output_layer(architecture.kind, architecture.options, state);

  const RandomScope leaves_the_random_state_alone(RandomKey(0));
  std::unique_ptr<Model> result = make_model(architecture);
  result->to(model.parameters().front().dtype());
  std::vector<NamedTensor> kept = result->state_dict();
  for (NamedTensor& entry : kept) entry.tensor = state.at(entry.name);
  result->load_state_dict(kept);
  result->set_scaler(model.scaler());
  result->set_task({.outputs = OutputKind::kEmbeddings,
                    .node_labels = model.task().node_labels,
                    .notes = model.task().notes});
  result->set_requires_grad(false);
  result->eval();
  return result;
}

}  // namespace nearhop
