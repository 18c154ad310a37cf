#include <nearhop/models/basic_gnn.h>
#include <nearhop/models/graph_model.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/pool/pool.h>
#include <nearhop/ops/share/share.h>

namespace nearhop {
namespace {

constexpr std::string_view kGraphModel = "GraphModel";

Readout readout_of(const Architecture& architecture) {
  if (!architecture.readout || architecture.links) {
    fail(kGraphModel, "the architecture must have a readout, and no links");
  }
  const Readout& readout = *architecture.readout;
  const ModelOptions& options = architecture.options;
  require_positive(kGraphModel, "the readout's out_channels", readout.out_channels);
  require(!readout.per_layer || (kStacks.contains(architecture.kind) && options.out_channels == 0 &&
                                 options.jk == Jk::kNone),
          kGraphModel, "per_layer needs a stack of layers with no out_channels and no jk");
  return readout;
}

}  // namespace

GraphModel::GraphModel(const Architecture& architecture)
    : architecture_(architecture),
      readout_(readout_of(architecture)),
      encoder_(adopt("encoder", make_model({architecture.kind, architecture.options}))) {
  if (readout_.per_layer) add_head(dynamic_cast<const BasicGNN&>(encoder_).first_channels());
  const int count = readout_.per_layer ? architecture.options.num_layers : 1;
  for (int i = 0; i < count; ++i) add_head(encoder_.out_channels());
}

void GraphModel::add_head(std::int64_t in_channels) {
  const ModelOptions& options = architecture_.options;
  const std::int64_t hidden = options.hidden_channels > 0 ? options.hidden_channels : in_channels;
  heads_.push_back(&add_module<MLP>(
      fmt::format("heads.{}", heads_.size()),
      MLPOptions{channel_list(in_channels, hidden, readout_.out_channels, readout_.num_layers),
                 readout_.dropout, options.act, Norm::kNone}));
}

Tensor GraphModel::forward(const Graph& graph, const Features& x, const ModelInputs& inputs) const {
  const auto head = [&](std::size_t i, const Tensor& nodes, double dropout) {
    const ShareScope scope({.rows = current_share().graphs});
    return (*heads_[i])(global_pool(nodes, inputs.offsets, readout_.pooling), {.dropout = dropout});
  };
  if (!readout_.per_layer) return head(0, encoder_.forward(graph, x, inputs), 0);

  const std::vector<Features> results =
      dynamic_cast<const BasicGNN&>(encoder_).layer_results(graph, x, inputs);
  Tensor total;
  for (std::size_t i = 0; i < results.size(); ++i) {
    Tensor scores = head(i, activations(results[i]), is_training() ? readout_.dropout : 0);
    total = i == 0 ? std::move(scores) : add(std::move(total), std::move(scores));
  }
  return total;
}

}  // namespace nearhop
