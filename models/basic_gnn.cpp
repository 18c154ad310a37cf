#include <nearhop/engine/check.h>
#include <nearhop/models/basic_gnn.h>

namespace nearhop {
namespace {

template <class Conv>
constexpr bool kAttends = std::derived_from<Conv, AttentionConv>;

template <class Conv>
typename Conv::Options layer_options(const BasicGNNOptions& model, int layer) {
  const bool is_last = layer + 1 == model.num_layers;
  typename Conv::Options options{
      .in_channels = layer == 0 ? model.in_channels : model.hidden_channels,
      .out_channels = is_last ? model.out_channels : model.hidden_channels};
  if constexpr (kAttends<Conv>) {
    require(model.heads > 0 && (is_last || model.hidden_channels % model.heads == 0), "model",
            "hidden_channels must be a multiple of heads, found {} and {}", model.hidden_channels,
            model.heads);
    if (!is_last) options.out_channels /= model.heads;
    options.heads = is_last ? model.output_heads.value_or(model.heads) : model.heads;
    options.concat = !is_last;
    options.dropout = model.attention_dropout;
  } else {
    require(model.heads == 1 && !model.output_heads && model.attention_dropout == 0, "model",
            "heads and attention_dropout are only for attention layers");
  }
  return options;
}

}  // namespace

template <class Conv>
BasicGNN<Conv>::BasicGNN(const BasicGNNOptions& options) : options_(options) {
  require(options.num_layers > 0, "model", "num_layers must be positive, found {}",
          options.num_layers);
  require(options.num_layers == 1 || options.hidden_channels > 0, "model",
          "hidden_channels must be positive, found {}", options.hidden_channels);
  for (const double probability : {options.dropout, options.input_dropout}) {
    require(probability >= 0 && probability <= 1, "model", "dropout must be from 0 to 1, found {}",
            probability);
  }
  for (int layer = 0; layer < options.num_layers; ++layer) {
    convs_.push_back(
        &add_module<Conv>(fmt::format("convs.{}", layer), layer_options<Conv>(options, layer)));
  }
}

template <class Conv>
Tensor BasicGNN<Conv>::operator()(const Graph& graph, const Features& x) const {
  const Epilogue between{.activation = options_.act,
                         .dropout = is_training() ? options_.dropout : 0};
  Features hidden = x.with_values(dropout(x.values(), is_training() ? options_.input_dropout : 0));
  for (const Conv* conv : convs_) {
    const Epilogue epilogue = conv == convs_.back() ? Epilogue{} : between;
    if constexpr (kAttends<Conv>) {
      hidden = (*conv)(graph, hidden, {.epilogue = epilogue});
    } else {
      hidden = (*conv)(graph, hidden, epilogue);
    }
  }
  return hidden.values();
}

template class BasicGNN<GCNConv>;
template class BasicGNN<SAGEConv>;
template class BasicGNN<GATConv>;
template class BasicGNN<GATv2Conv>;

}  // namespace nearhop
