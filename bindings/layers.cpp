#include "layers.h"

#include <nearhop/engine/autocast.h>
#include <nearhop/models/appnp.h>
#include <nearhop/models/gat_conv.h>
#include <nearhop/models/gatv2_conv.h>
#include <nearhop/models/gcn_conv.h>
#include <nearhop/models/gcnii.h>
#include <nearhop/models/gin_conv.h>
#include <nearhop/models/given_parameters.h>
#include <nearhop/models/graph_conv.h>
#include <nearhop/models/light_gcn.h>
#include <nearhop/models/rgcn_conv.h>
#include <nearhop/models/sage_conv.h>
#include <nearhop/models/sgc.h>
#include <nearhop/models/transformer_conv.h>
#include <nearhop/ops/gine/gine.h>
#include <nearhop/ops/matmul/matmul.h>
#include <pybind11/stl.h>

#include <cmath>

#include "call.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

// The inputs of every layer: x, x_dst, the values per edge, and then its parameters. Sizes, and the
// options that only add a parameter, follow from those.
class Operands {
 public:
  /// Unless the layer is bipartite, x serves as x_dst.
  explicit Operands(Inputs in, bool is_bipartite = false)
      : in_(in), src_(in[0]), dst_(in[1]), is_bipartite_(is_bipartite) {}

  const Features& src() const { return src_; }
  const Features& dst() const { return is_bipartite_ ? dst_ : src_; }
  const Tensor& edge() const { return in_[2]; }

  Inputs parameters() const { return in_.subspan(3); }
  bool has(int parameter) const {
    return parameter < std::ssize(parameters()) && parameters()[parameter].defined();
  }
  std::int64_t extent(int parameter, int axis) const {
    return parameters()[parameter].shape()[axis];
  }
  std::optional<std::int64_t> extent_if_any(int parameter, int axis) const {
    return has(parameter) ? std::optional(extent(parameter, axis)) : std::nullopt;
  }

  template <class Layer>
  std::unique_ptr<Layer> layer(const Layer::Options& options,
                               std::initializer_list<std::string_view> names) const {
    return with_parameters<Layer>(options, names, parameters());
  }

 private:
  Inputs in_;
  Features src_;
  Features dst_;
  bool is_bipartite_;
};

template <class Function>
Call layer_call(bool is_bipartite, const Function& function) {
  return call_of([=](Inputs in) { return function(Operands(in, is_bipartite)); });
}

Call gcn_conv(const Graph& graph, bool normalize, bool add_self_loops, bool improved) {
  return layer_call(false, [=](const Operands& in) {
    const GCNConvOptions options{.in_channels = in.extent(0, 1),
                                 .out_channels = in.extent(0, 0),
                                 .improved = improved,
                                 .add_self_loops = add_self_loops,
                                 .normalize = normalize,
                                 .bias = in.has(1)};
    return in.layer<GCNConv>(options, {"lin.weight", "bias"})->weighted(graph, in.src(), in.edge());
  });
}

Call sg_conv(const Graph& graph, int hops, bool add_self_loops) {
  return layer_call(false, [=](const Operands& in) {
    const SGConvOptions options{in.extent(0, 1), in.extent(0, 0), hops, add_self_loops, in.has(1)};
    const auto layer = in.layer<SGConv>(options, {"lin.weight", "lin.bias"});
    layer->eval();  // which takes the cheaper order, where training counts on hoisting
    return (*layer)(graph, in.src(), {}, in.edge());
  });
}

Call appnp(const Graph& graph, bool normalize, bool add_self_loops, int hops, double alpha,
           double dropout) {
  return layer_call(false, [=](const Operands& in) {
    return APPNP({hops, alpha, dropout, add_self_loops, normalize})(graph, in.src().values(),
                                                                    in.edge());
  });
}

Call gcn2_conv(const Graph& graph, bool normalize, bool add_self_loops, double alpha, double beta) {
  return layer_call(true, [=](const Operands& in) {
    const GCN2ConvOptions options{.channels = in.extent(0, 0),
                                  .alpha = alpha,
                                  .theta = std::expm1(beta),
                                  .layer = 1,
                                  .shared_weights = !in.has(1),
                                  .add_self_loops = add_self_loops,
                                  .normalize = normalize};
    const Tensor& x = in.src().values();
    const auto layer = in.layer<GCN2Conv>(options, {"weight1", "weight2"});
    layer->to(in.parameters()[0].dtype());
    layer->to(x.device());
    return (*layer)(graph, x, in.dst().values(), {}, in.edge());
  });
}

Call lg_conv(const Graph& graph, bool normalize) {
  return layer_call(false, [=](const Operands& in) {
    return LGConv({normalize})(graph, in.src().values(), {}, in.edge());
  });
}

Call sage_conv(const Graph& graph, bool is_bipartite, std::string_view aggr) {
  return layer_call(is_bipartite, [=, reduce = parse_reduce(aggr)](const Operands& in) {
    const SAGEConvOptions options{.in_channels = in.extent(0, 1),
                                  .out_channels = in.extent(0, 0),
                                  .aggr = reduce,
                                  .root_weight = in.has(2),
                                  .bias = in.has(1),
                                  .dst_channels = in.extent_if_any(2, 1)};
    return in.layer<SAGEConv>(options, {"lin_l.weight", "lin_l.bias", "lin_r.weight"})
        ->bipartite(graph, in.src(), in.dst());
  });
}

Call graph_conv(const Graph& graph, bool is_bipartite, std::string_view aggr) {
  return layer_call(is_bipartite, [=, reduce = parse_reduce(aggr)](const Operands& in) {
    const GraphConvOptions options{in.extent(0, 1), in.extent(0, 0), reduce, in.has(1),
                                   in.extent_if_any(2, 1)};
    const Features none;
    return in.layer<GraphConv>(options, {"lin_rel.weight", "lin_rel.bias", "lin_root.weight"})
        ->bipartite(graph, in.src(), in.has(2) ? in.dst() : none, {}, in.edge());
  });
}

Call rgcn_conv(const Relations& graph, bool is_bipartite, std::string_view aggr) {
  return layer_call(is_bipartite, [=, reduce = parse_reduce(aggr)](const Operands& in) {
    const RGCNConvOptions options{.in_channels = in.extent(0, 1),
                                  .out_channels = in.extent(0, 2),
                                  .num_relations = graph.num_relations(),
                                  .num_bases = in.extent_if_any(1, 1),
                                  .aggr = reduce,
                                  .root_weight = in.has(2),
                                  .bias = in.has(3),
                                  .dst_channels = in.extent_if_any(2, 0)};
    return in.layer<RGCNConv>(options, {"weight", "comp", "root", "bias"})
        ->bipartite(graph, in.src(), in.dst());
  });
}

// GINConv or GINEConv up to its `nn`, which may be any function. The parameters are eps, and those
// of any linear layer that `nn` starts with.
Call gin_sum(const Graph& graph, bool is_bipartite, bool is_gine) {
  return layer_call(is_bipartite, [=](const Operands& in) {
    const Tensor x = autocasted(in.src().values());
    const Tensor& eps = in.parameters()[0];
    Epilogue own;
    if (in.dst().defined()) {
      const Tensor x_dst = is_bipartite ? autocasted(in.dst().values()) : x;
      own.addend = gin_own_term(graph, x_dst, eps, eps.requires_grad());
    }
    const Tensor total = is_gine
                             ? gine_aggregate(graph, x, autocasted(in.edge()), std::move(own))
                             : spmm(graph, x, {.weight = in.edge(), .epilogue = std::move(own)});
    return in.has(1) ? linear(total, in.parameters()[1], {.bias = in.parameters()[2]}) : total;
  });
}

// Whether it is bipartite, heads, concat, dropout, and whether to return the weights.
using Attending = std::tuple<bool, std::int64_t, bool, double, bool>;

template <class Make>
Call attention_layer_call(const Graph& graph, const Attending& how, const Make& make) {
  return {[=](Inputs inputs) {
    const auto [is_bipartite, heads, concat, dropout, return_weights] = how;
    const Operands in(inputs, is_bipartite);
    // The first parameter projects the sources to all heads.
    const auto layer =
        make(in, [&, heads = heads, concat = concat, dropout = dropout](auto options) {
          options.in_channels = in.extent(0, 1);
          options.out_channels = in.extent(0, 0) / std::max<std::int64_t>(heads, 1);
          options.heads = heads;
          options.concat = concat;
          options.dropout = dropout;
          return options;
        });
    AttentionWeights weights;
    std::vector<Tensor> outputs{layer->bipartite(graph, in.src(), in.dst(),
                                                 {in.edge(), return_weights ? &weights : nullptr})};
    if (return_weights) outputs.push_back(weights.values);
    return outputs;
  }};
}

Call gat_conv(const Graph& graph, const Attending& how, double negative_slope, bool add_self_loops,
              std::optional<double> fill_value) {
  return attention_layer_call(graph, how, [=](const Operands& in, const auto& with_heads) {
    const GATConvOptions options{.negative_slope = negative_slope,
                                 .add_self_loops = add_self_loops,
                                 .edge_dim = in.extent_if_any(4, 1),
                                 .fill_value = fill_value,
                                 .bias = in.has(7),
                                 .residual = in.has(6),
                                 .dst_channels = in.extent_if_any(1, 1)};
    return in.layer<GATConv>(
        with_heads(options),
        {in.has(1) ? "lin_src.weight" : "lin.weight", "lin_dst.weight", "att_src", "att_dst",
         "lin_edge.weight", "att_edge", "res.weight", "bias"});
  });
}

Call gatv2_conv(const Graph& graph, const Attending& how, double negative_slope,
                bool add_self_loops, std::optional<double> fill_value) {
  return attention_layer_call(graph, how, [=](const Operands& in, const auto& with_heads) {
    const GATv2ConvOptions options{.negative_slope = negative_slope,
                                   .add_self_loops = add_self_loops,
                                   .edge_dim = in.extent_if_any(5, 1),
                                   .fill_value = fill_value,
                                   .bias = in.has(7),
                                   .share_weights = !in.has(2),
                                   .residual = in.has(6),
                                   .dst_channels = in.extent_if_any(2, 1)};
    return in.layer<GATv2Conv>(with_heads(options),
                               {"lin_l.weight", "lin_l.bias", "lin_r.weight", "lin_r.bias", "att",
                                "lin_edge.weight", "res.weight", "bias"});
  });
}

Call transformer_conv(const Graph& graph, const Attending& how) {
  return attention_layer_call(graph, how, [=](const Operands& in, const auto& with_heads) {
    const TransformerConvOptions options{.beta = in.has(9),
                                         .edge_dim = in.extent_if_any(6, 1),
                                         .bias = in.has(1),
                                         .root_weight = in.has(7),
                                         .dst_channels = in.extent(2, 1)};
    return in.layer<TransformerConv>(
        with_heads(options),
        {"lin_key.weight", "lin_key.bias", "lin_query.weight", "lin_query.bias", "lin_value.weight",
         "lin_value.bias", "lin_edge.weight", "lin_skip.weight", "lin_skip.bias",
         "lin_beta.weight"});
  });
}

}  // namespace

void bind_layers(py::module_& module) {
  module.def("appnp", &appnp);
  module.def("gat_conv", &gat_conv);
  module.def("gatv2_conv", &gatv2_conv);
  module.def("gcn2_conv", &gcn2_conv);
  module.def("gcn_conv", &gcn_conv);
  module.def("gin_sum", &gin_sum);
  module.def("graph_conv", &graph_conv);
  module.def("lg_conv", &lg_conv);
  module.def("rgcn_conv", &rgcn_conv);
  module.def("sage_conv", &sage_conv);
  module.def("sg_conv", &sg_conv);
  module.def("transformer_conv", &transformer_conv);
}

}  // namespace nearhop::python
