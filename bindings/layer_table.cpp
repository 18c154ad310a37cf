#include "layer_table.h"

#include <nearhop/engine/check.h>
#include <nearhop/models/appnp.h>
#include <nearhop/models/gat_conv.h>
#include <nearhop/models/gatv2_conv.h>
#include <nearhop/models/gcn_conv.h>
#include <nearhop/models/gcnii.h>
#include <nearhop/models/gin_conv.h>
#include <nearhop/models/graph_conv.h>
#include <nearhop/models/light_gcn.h>
#include <nearhop/models/link_model.h>
#include <nearhop/models/rgcn_conv.h>
#include <nearhop/models/sage_conv.h>
#include <nearhop/models/sgc.h>
#include <nearhop/models/transformer_conv.h>

namespace nearhop::python {
namespace {

using Text = const std::string&;
void parse(Text text, Activation& value) { value = parse_activation(text); }
void parse(Text text, Decoder& value) { value = parse_decoder(text); }
void parse(Text text, Norm& value) { value = parse_norm(text); }
void parse(Text text, Reduce& value) { value = parse_reduce(text); }
void parse(Text text, Initializer& value) {
  constexpr std::array<std::string_view, 2> kNames{"kaiming_uniform", "glorot"};
  value = parse_enum<Initializer>("weight_initializer", kNames, text);
}
void parse(Text text, LayerNormMode& value) {
  constexpr std::array<std::string_view, 2> kNames{"graph", "node"};
  value = parse_enum<LayerNormMode>("mode", kNames, text);
}

struct Reader {
  template <class Given>
  const Given& as(std::string_view name, std::string_view what) const {
    const auto* const value = std::get_if<Given>(&options.find(name)->second);
    if (value == nullptr) fail(layer, "{} must be {}", name, what);
    return *value;
  }

  template <class T>
  void operator()(std::string_view name, T& field) const {
    const auto found = options.find(name);
    if (found == options.end()) return;
    if constexpr (requires { field.has_value(); }) {
      (*this)(name, field.emplace());
    } else if constexpr (std::is_enum_v<T>) {
      parse(as<std::string>(name, "a name"), field);
    } else if constexpr (std::same_as<T, bool>) {
      field = as<bool>(name, "True or False");
    } else if constexpr (std::integral<T>) {
      const std::int64_t value = as<std::int64_t>(name, "an integer");
      require(std::in_range<T>(value), layer, "{} is out of range: {}", name, value);
      field = static_cast<T>(value);
    } else if constexpr (std::same_as<T, double>) {
      const auto* const whole = std::get_if<std::int64_t>(&found->second);
      field = whole != nullptr ? static_cast<double>(*whole) : as<double>(name, "a number");
    } else {
      field = as<T>(name, "a list of integers");
    }
  }

  std::string_view layer;
  const LayerOptions& options;
};

// Reads each member that this struct of options has.
template <class Options>
Options read(const Reader& reader) {
  Options options;
#define NEARHOP_READ(member) \
  if constexpr (requires { options.member; }) reader(#member, options.member);
  // clang-format off
  NEARHOP_READ(K) NEARHOP_READ(act) NEARHOP_READ(add_self_loops) NEARHOP_READ(affine)
  NEARHOP_READ(aggr) NEARHOP_READ(allow_single_element) NEARHOP_READ(alpha) NEARHOP_READ(beta)
  NEARHOP_READ(bias) NEARHOP_READ(channel_list) NEARHOP_READ(channels) NEARHOP_READ(concat)
  NEARHOP_READ(cumulative_dropout) NEARHOP_READ(decoder) NEARHOP_READ(dropout)
  NEARHOP_READ(dst_channels) NEARHOP_READ(edge_dim) NEARHOP_READ(embedding_dim) NEARHOP_READ(eps)
  NEARHOP_READ(fill_value) NEARHOP_READ(heads) NEARHOP_READ(improved) NEARHOP_READ(in_channels)
  NEARHOP_READ(layer) NEARHOP_READ(mode) NEARHOP_READ(momentum) NEARHOP_READ(negative_slope)
  NEARHOP_READ(norm) NEARHOP_READ(normalize) NEARHOP_READ(num_bases) NEARHOP_READ(num_embeddings)
  NEARHOP_READ(num_relations) NEARHOP_READ(out_channels) NEARHOP_READ(plain_last)
  NEARHOP_READ(residual) NEARHOP_READ(root_weight) NEARHOP_READ(share_weights)
  NEARHOP_READ(shared_weights) NEARHOP_READ(sparse) NEARHOP_READ(theta)
  NEARHOP_READ(track_running_stats) NEARHOP_READ(train_eps) NEARHOP_READ(weight_initializer)
  // clang-format on
#undef NEARHOP_READ
                                                          if constexpr (requires { options.nn; })
                                                              options.nn = read<MLPOptions>(reader);
  return options;
}

// Layers tell by their addresses whether the two sides are one.
const Features& dst(const ModuleCall& c) { return c.x_dst.defined() ? c.x_dst : c.x; }

Tensor run(const auto& conv, const ModuleCall& c) {
  return conv.bipartite(c.graph, c.x, dst(c), c.epilogue);
}
template <std::derived_from<AttentionConv> Conv>
Tensor run(const Conv& conv, const ModuleCall& c) {
  return conv.bipartite(c.graph, c.x, dst(c), {c.more[0], c.weights, c.epilogue});
}
Tensor run(const GCNConv& conv, const ModuleCall& c) {
  return c.more[0].defined() ? conv.weighted(c.graph, c.x, c.more[0], c.epilogue)
                             : conv(c.graph, c.x, c.epilogue);
}
Tensor run(const GraphConv& conv, const ModuleCall& c) {
  return conv.bipartite(c.graph, c.x, dst(c), c.epilogue, c.more[0]);
}
Tensor run(const GINEConv& conv, const ModuleCall& c) {
  return conv.bipartite(c.graph, c.x, dst(c), c.more[0], c.epilogue);
}
Tensor run(const RGCNConv& conv, const ModuleCall& c) {
  return conv.bipartite(c.relations, c.x, dst(c), c.epilogue);
}
Tensor run(const SGConv& conv, const ModuleCall& c) { return conv(c.graph, c.x, c.epilogue); }
Tensor run(const APPNP& conv, const ModuleCall& c) {
  return apply_epilogue(conv(c.graph, c.x.to_dense()), c.epilogue);
}
Tensor run(const GCN2Conv& conv, const ModuleCall& c) {
  return conv(c.graph, c.x.to_dense(), c.more[0], c.epilogue);
}
Tensor run(const LGConv& conv, const ModuleCall& c) {
  return conv(c.graph, c.x.to_dense(), c.epilogue);
}
Tensor run(const Linear& lin, const ModuleCall& c) { return lin(c.x, c.epilogue); }
Tensor run(const MLP& mlp, const ModuleCall& c) { return mlp(c.x, c.epilogue); }
Tensor run(const BatchNorm& norm, const ModuleCall& c) { return norm(c.x.to_dense(), c.epilogue); }
Tensor run(const LayerNorm& norm, const ModuleCall& c) {
  return norm.batched(c.x.to_dense(), c.more[0], c.epilogue);
}
Tensor run(const Embedding& table, const ModuleCall& c) { return table(c.more[0]); }
Tensor run(const LinkDecoder& decoder, const ModuleCall& c) {
  return decoder(c.x.to_dense(), c.more[0], c.more[1], c.more[2]);
}
Tensor run(const Model& model, const ModuleCall& c) {
  const ModelInputs inputs{.edge_attr = c.more[0], .relations = c.relations, .offsets = c.more[1]};
  return c.sample ? model(*c.sample, c.x, inputs) : model(c.graph, c.x, inputs);
}

template <class Layer>
AnyModule erased(std::shared_ptr<Layer> layer) {
  const Layer* const own = layer.get();
  return {std::move(layer), [own](const ModuleCall& call) { return run(*own, call); }};
}

template <class Layer, class Options = Layer::Options>
AnyModule make(const Reader& reader) {
  return erased(std::make_shared<Layer>(read<Options>(reader)));
}

AnyModule make_decoder(const Reader& reader) {
  std::int64_t channels = 0;
  reader("channels", channels);
  return erased(std::make_shared<LinkDecoder>(read<LinkDecoding>(reader), channels));
}

}  // namespace

AnyModule make_layer(std::string_view name, const LayerOptions& options) {
  const std::map<std::string_view, AnyModule (*)(const Reader&)> makers{
      {"APPNP", make<APPNP>},
      {"BatchNorm", make<BatchNorm, BatchNormOptions>},
      {"Embedding", make<Embedding, EmbeddingOptions>},
      {"GATConv", make<GATConv>},
      {"GATv2Conv", make<GATv2Conv>},
      {"GCN2Conv", make<GCN2Conv>},
      {"GCNConv", make<GCNConv>},
      {"GINConv", make<GINConv>},
      {"GINEConv", make<GINEConv>},
      {"GraphConv", make<GraphConv>},
      {"LGConv", make<LGConv>},
      {"LayerNorm", make<LayerNorm, LayerNormOptions>},
      {"Linear", make<Linear, LinearOptions>},
      {"LinkDecoder", make_decoder},
      {"MLP", make<MLP, MLPOptions>},
      {"RGCNConv", make<RGCNConv>},
      {"SAGEConv", make<SAGEConv>},
      {"SGConv", make<SGConv>},
      {"TransformerConv", make<TransformerConv>}};
  require(makers.contains(name), "make_layer", "there is no layer {}", name);
  return makers.at(name)({name, options});
}

AnyModule any_module(std::shared_ptr<Model> model) { return erased(std::move(model)); }

}  // namespace nearhop::python
