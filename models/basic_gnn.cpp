#include <nearhop/engine/check.h>
#include <nearhop/models/basic_gnn.h>

namespace nearhop {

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
    const bool is_last = layer + 1 == options.num_layers;
    const typename Conv::Options sizes{
        .in_channels = layer == 0 ? options.in_channels : options.hidden_channels,
        .out_channels = is_last ? options.out_channels : options.hidden_channels};
    convs_.push_back(&add_module<Conv>(fmt::format("convs.{}", layer), sizes));
  }
}

template <class Conv>
Tensor BasicGNN<Conv>::operator()(const Graph& graph, const Features& x) const {
  const Epilogue between{.activation = options_.act,
                         .dropout = is_training() ? options_.dropout : 0};
  Features hidden = x.with_values(dropout(x.values(), is_training() ? options_.input_dropout : 0));
  for (const Conv* conv : convs_) {
    hidden = (*conv)(graph, hidden, conv == convs_.back() ? Epilogue{} : between);
  }
  return hidden.values();
}

template class BasicGNN<GCNConv>;
template class BasicGNN<SAGEConv>;

}  // namespace nearhop
