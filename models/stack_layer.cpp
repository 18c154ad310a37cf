#include <nearhop/engine/check.h>
#include <nearhop/graph/one_hot.h>
#include <nearhop/models/gat_conv.h>
#include <nearhop/models/gatv2_conv.h>
#include <nearhop/models/gcn_conv.h>
#include <nearhop/models/gin_conv.h>
#include <nearhop/models/graph_conv.h>
#include <nearhop/models/rgcn_conv.h>
#include <nearhop/models/sage_conv.h>
#include <nearhop/models/stack_layer.h>

namespace nearhop {
namespace {

// A layer that needs only the two sides' features.
Tensor run(const auto& conv, const StackCall& call, Epilogue epilogue) {
  return conv.bipartite(call.graph, call.x_src, call.x_dst, std::move(epilogue));
}

Tensor run(const Linear& lin, const StackCall& call, Epilogue epilogue) {
  return lin(call.x_dst, std::move(epilogue));
}

Tensor run(const SAGEConv& conv, const StackCall& call, Epilogue epilogue) {
  const bool is_dense_block =
      &call.x_dst != &call.x_src && !call.x_src.is_sparse() && !call.x_src.is_quantized();
  return is_dense_block ? conv.on_block(call.graph, call.x_src.values(), std::move(epilogue))
                        : conv.bipartite(call.graph, call.x_src, call.x_dst, std::move(epilogue));
}

Tensor run(const GCNConv& conv, const StackCall& call, Epilogue epilogue) {
  return conv(call.graph, call.x_src, std::move(epilogue));
}

template <std::derived_from<AttentionConv> Conv>
Tensor run(const Conv& conv, const StackCall& call, Epilogue epilogue) {
  AttentionCall extras{.edge_attr = call.edge_attr.values(), .epilogue = std::move(epilogue)};
  return conv.bipartite(call.graph, call.x_src, call.x_dst, std::move(extras));
}

Tensor run(const GINEConv& conv, const StackCall& call, Epilogue epilogue) {
  return conv.bipartite(call.graph, call.x_src, call.x_dst, call.edge_attr, std::move(epilogue));
}

Tensor run(const RGCNConv& conv, const StackCall& call, Epilogue epilogue) {
  return conv.bipartite(call.relations, call.x_src, call.x_dst, std::move(epilogue));
}

template <class Conv, class Options = Conv::Options>
StackLayer layer_of(const Options& options) {
  auto owned = std::make_unique<Conv>(options);
  const Conv* const conv = owned.get();
  return {std::move(owned), [conv](const StackCall& call, Epilogue epilogue) {
            return run(*conv, call, std::move(epilogue));
          }};
}

template <class Conv>
StackLayer attention_layer(const ModelOptions& model, std::int64_t in, std::int64_t out,
                           bool is_output) {
  require(model.heads > 0 && (is_output || out % model.heads == 0), "model",
          "hidden_channels must be a multiple of heads, found {} and {}", out, model.heads);
  return layer_of<Conv>(
      {.in_channels = in,
       .out_channels = is_output ? out : out / model.heads,
       .heads = is_output ? model.output_heads.value_or(model.heads) : model.heads,
       .concat = !is_output,
       .dropout = model.attention_dropout,
       .edge_dim = model.edge_dim});
}

GINConvOptions isomorphism_options(const ModelOptions& model, std::int64_t in, std::int64_t out) {
  const bool has_categories = !model.edge_categories.empty();
  require(!has_categories || !model.edge_dim, "model",
          "give edge_dim or edge_categories, and not both");
  return {.nn = {.channel_list = {in, out, out}, .act = model.act, .norm = model.norm},
          .train_eps = model.train_eps,
          .edge_dim = has_categories ? one_hot_width(model.edge_categories) : model.edge_dim};
}

}  // namespace

StackLayer make_stack_layer(ModelKind kind, const ModelOptions& options, std::int64_t in,
                            std::int64_t out, bool is_output) {
  switch (kind) {
    case ModelKind::kGcn:
      return layer_of<GCNConv>({.in_channels = in, .out_channels = out, .normalize = false});
    case ModelKind::kSage:
      return layer_of<SAGEConv>({in, out, options.aggr.value_or(Reduce::kMean)});
    case ModelKind::kGat:
      return attention_layer<GATConv>(options, in, out, is_output);
    case ModelKind::kGatv2:
      return attention_layer<GATv2Conv>(options, in, out, is_output);
    case ModelKind::kGin:
      return layer_of<GINConv>(isomorphism_options(options, in, out));
    case ModelKind::kGine:
      return layer_of<GINEConv>(isomorphism_options(options, in, out));
    case ModelKind::kGraphConv:
      return layer_of<GraphConv>({in, out, options.aggr.value_or(Reduce::kSum)});
    case ModelKind::kRgcn:
      return layer_of<RGCNConv>({in, out, options.num_relations, options.num_bases,
                                 options.aggr.value_or(Reduce::kMean)});
    case ModelKind::kMlp:
      return layer_of<Linear>(LinearOptions{in, out});
    default:
      fail("BasicGNN", "{} is not a stack of layers", name_of(kind));
  }
}

}  // namespace nearhop
