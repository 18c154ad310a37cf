#include <cmath>

#include "support/edge_reference.h"
#include "support/modules.h"

namespace nearhop::test {
namespace {

using namespace reference;

constexpr std::int64_t kIn = 4;
constexpr std::int64_t kOut = 3;
constexpr std::int64_t kEdgeDim = 2;

struct Variant {
  std::int64_t heads;
  bool concat;
  bool has_extras;  // edge features, a residual or a gate, and a second set of nodes
  std::int64_t num_src = 20;
};
// With more nodes, GATConv takes its scores from x itself.
constexpr std::array<Variant, 5> kVariants{{{2, true, false},
                                            {2, true, false, 40},
                                            {3, false, true, 40},
                                            {1, false, true},
                                            {2, true, true}}};

// One call of a layer, and the steps that the three formulas share.
class Problem {
 public:
  Problem(const Variant& variant, bool adds_loops)
      : variant_(variant),
        given_(Edges::random({variant.num_src, variant.num_src - (variant.has_extras ? 6 : 0)}, 120,
                             true, 0)),
        edges(given_) {
    if (adds_loops) replace_loops();
  }

  void check(AttentionConv& layer, const Formula& formula) const {
    const Graph graph = given_.graph();
    check_module(
        layer, {variant_.num_src, kIn},
        [&](const Tensor& x) {
          if (!variant_.has_extras) return layer(graph, x);
          return layer.bipartite(graph, x, x.narrow(0, 0, graph.num_dst()),
                                 {.edge_attr = attributes_.to(x.dtype())});
        },
        formula);
  }

  std::int64_t all() const { return variant_.heads * kOut; }
  std::int64_t result() const { return variant_.concat ? all() : kOut; }
  Values dst_rows(const Values& x) const { return {x.begin(), x.begin() + edges.num_dst * kIn}; }
  Values at_src(const Values& h) const { return gather(h, edges.src, all()); }
  Values at_dst(const Values& h) const { return gather(h, edges.dst, all()); }

  Values projected_edges(const Parameters& p) const {
    return variant_.has_extras ? linear(edge_attr_, p.at("lin_edge.weight"), kEdgeDim, all())
                               : Values(edges.size() * all());
  }

  Values attend(const Values& scores, const Values& sent) const {
    Values out = weighted_sum(
        edges, scatter_softmax(scores, edges.dst, edges.num_dst, variant_.heads), sent);
    if (variant_.concat) return out;
    Ints node(edges.num_dst * variant_.heads);
    for (std::int64_t i = 0; i < std::ssize(node); ++i) node[i] = i / variant_.heads;
    return scatter(out, node, edges.num_dst, kOut, Reduce::kMean);
  }

  Values with_residual_and_bias(Values out, const Values& x, const Parameters& p) const {
    if (variant_.has_extras) out = add(out, linear(dst_rows(x), p.at("res.weight"), kIn, result()));
    return add(out, p.at("bias"));
  }

 private:
  void replace_loops() {
    Ints kept;
    edges.src = edges.dst = {};
    for (std::int64_t e = 0; e < given_.size(); ++e) {
      if (given_.src[e] == given_.dst[e]) continue;
      kept.push_back(e);
      edges.src.push_back(given_.src[e]);
      edges.dst.push_back(given_.dst[e]);
    }
    edge_attr_ = gather(edge_attr_, kept, kEdgeDim);
    edge_attr_ =
        joined(edge_attr_, scatter(edge_attr_, edges.dst, edges.num_dst, kEdgeDim, Reduce::kMean));
    for (std::int64_t node = 0; node < edges.num_dst; ++node) {
      edges.src.push_back(node);
      edges.dst.push_back(node);
    }
  }

  Variant variant_;
  Edges given_;
  Tensor attributes_ = random_input({120, kEdgeDim}, 50);
  Values edge_attr_ = values(attributes_);

 public:
  Edges edges;  // that the layer attends over
};

template <class Options>
Options options_for(const Variant& variant) {
  Options options{
      .in_channels = kIn, .out_channels = kOut, .heads = variant.heads, .concat = variant.concat};
  if (!variant.has_extras) return options;
  options.edge_dim = kEdgeDim;
  options.dst_channels = kIn;
  if constexpr (std::is_same_v<Options, TransformerConvOptions>) {
    options.beta = variant.heads != 1;
  } else {
    options.residual = true;
  }
  return options;
}

Values affine(const Values& x, const Parameters& p, const std::string& name, std::int64_t out) {
  return add(linear(x, p.at(name + ".weight"), kIn, out), p.at(name + ".bias"));
}

TEST(GATConv, FollowsItsFormula) {
  for (const Variant& variant : kVariants) {
    const Problem task(variant, true);
    GATConv layer(options_for<GATConvOptions>(variant));
    task.check(layer, [&](const Values& x, const Parameters& p) {
      const auto project = [&](const char* name) {
        return linear(x, p.at(variant.has_extras ? name : "lin.weight"), kIn, task.all());
      };
      const Values sent = task.at_src(project("lin_src.weight"));
      Values terms = add(mul(sent, p.at("att_src")),
                         mul(task.at_dst(project("lin_dst.weight")), p.at("att_dst")));
      if (variant.has_extras) terms = add(terms, mul(task.projected_edges(p), p.at("att_edge")));
      return task.with_residual_and_bias(task.attend(leaky_relu(sum_runs(terms, kOut), 0.2), sent),
                                         x, p);
    });
  }
}

TEST(GATv2Conv, FollowsItsFormula) {
  for (const Variant& variant : kVariants) {
    const Problem task(variant, true);
    auto options = options_for<GATv2ConvOptions>(variant);
    options.share_weights = !variant.has_extras;
    GATv2Conv layer(options);
    task.check(layer, [&](const Values& x, const Parameters& p) {
      const Values sent = task.at_src(affine(x, p, "lin_l", task.all()));
      const Values own =
          task.at_dst(affine(x, p, options.share_weights ? "lin_l" : "lin_r", task.all()));
      const Values activated = leaky_relu(add(add(sent, own), task.projected_edges(p)), 0.2);
      return task.with_residual_and_bias(
          task.attend(sum_runs(mul(activated, p.at("att")), kOut), sent), x, p);
    });
  }
}

TEST(TransformerConv, FollowsItsFormula) {
  for (const Variant& variant : kVariants) {
    const Problem task(variant, false);
    const auto options = options_for<TransformerConvOptions>(variant);
    TransformerConv layer(options);
    task.check(layer, [&](const Values& x, const Parameters& p) {
      const auto sent = [&](const char* name) {
        return add(task.at_src(affine(x, p, name, task.all())), task.projected_edges(p));
      };
      const Values products =
          mul(task.at_dst(affine(x, p, "lin_query", task.all())), sent("lin_key"));
      const Values out =
          task.attend(mul(sum_runs(products, kOut), {std::pow(kOut, -0.5)}), sent("lin_value"));
      const std::int64_t width = task.result();
      const Values own = affine(task.dst_rows(x), p, "lin_skip", width);
      if (!options.beta) return add(out, own);
      const auto part = [&](std::int64_t i) { return gather(p.at("lin_beta.weight"), {i}, width); };
      const Values terms =
          add(add(mul(out, part(0)), mul(own, part(1))), mul(add(out, mul(own, {-1})), part(2)));
      const Values gate =
          repeat_each(activate(sum_runs(terms, width), Activation::kSigmoid), width);
      return add(mul(own, gate), mul(out, add(mul(gate, {-1}), {1})));
    });
  }
}

TEST(GATConv, ReturnsWeightsForTheOtherEdgesAndThenItsLoops) {
  GATConv layer({.in_channels = 1, .out_channels = 2, .heads = 3, .dropout = 1});
  layer.to(device());
  const Graph graph = graph_of("1>2 0>0 0>2 0>0", {4, 3});
  const Tensor x = zeros({{4, 1}});
  AttentionWeights weights;
  layer.bipartite(graph, x, x.narrow(0, 0, 3), {.weights = &weights});
  EXPECT_EQ(values(weights.values), Values(15));
  layer.eval();
  layer.bipartite(graph, x, x.narrow(0, 0, 3), {.weights = &weights});
  EXPECT_EQ(Edges::of(weights.graph), Edges::parse("1>2 0>2 0>0 1>1 2>2", {4, 3}));
  EXPECT_TRUE(close(values(weights.values), repeat_each({1.0 / 3, 1.0 / 3, 1, 1, 1.0 / 3}, 3)));
}

TEST(GAT, SharesItsHiddenWidthAmongTheHeads) {
  GAT model({.in_channels = 5, .hidden_channels = 6, .out_channels = 4, .heads = 3});
  model.to(device());
  std::map<std::string, Shape> shapes;
  for (const auto& [name, tensor] : model.named_parameters()) shapes[name] = tensor.shape();
  EXPECT_EQ(shapes.at("convs.0.att_src"), Shape({1, 3, 2}));
  EXPECT_EQ(shapes.at("convs.1.lin.weight"), Shape({12, 6}));
  EXPECT_EQ(model(graph_of("0>1", 2), zeros({{2, 5}})).shape(), Shape({2, 4}));
}

TEST(AttentionLayers, NameWhatIsWrong) {
  const Graph graph = graph_of("0>1", 2);
  const Tensor x = zeros({{2, 1}});
  EXPECT_THAT([] { GATConv({.in_channels = 1, .out_channels = 1, .heads = 0}); },
              refuses("GATConv: heads"));
  EXPECT_THAT([] { GAT({.in_channels = 1, .hidden_channels = 5, .out_channels = 1, .heads = 2}); },
              refuses("a multiple of heads"));
  EXPECT_THAT([] { GCN({.in_channels = 1, .hidden_channels = 4, .out_channels = 1, .heads = 2}); },
              refuses("takes no heads"));
  const auto given_edges = [&](auto layer) {
    layer->to(device());
    (*layer)(graph, x, {.edge_attr = x});
  };
  EXPECT_THAT([&] { given_edges(std::make_unique<GATv2Conv>(GATv2ConvOptions{1, 1})); },
              refuses("edge_dim"));
  const TransformerConvOptions three_wide{.in_channels = 1, .out_channels = 1, .edge_dim = 3};
  EXPECT_THAT([&] { given_edges(std::make_unique<TransformerConv>(three_wide)); },
              refuses("edge_attr must be float32[1, 3]"));
}

}  // namespace
}  // namespace nearhop::test
