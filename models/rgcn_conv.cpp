#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/models/rgcn_conv.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/matmul/relation.h>

namespace nearhop {
namespace {

constexpr std::string_view kRgcnConv = "RGCNConv";

}  // namespace

RGCNConv::RGCNConv(const Options& options) : options_(options) {
  const std::int64_t in = options.in_channels;
  const std::int64_t out = options.out_channels;
  const std::int64_t matrices = options.num_bases.value_or(options.num_relations);
  require_positive(kRgcnConv, "in_channels", in);
  require_positive(kRgcnConv, "out_channels", out);
  require_positive(kRgcnConv, "num_relations", options.num_relations);
  require_positive(kRgcnConv, "num_bases", matrices);
  weight_ = add_parameter("weight", glorot({matrices, in, out}));
  if (options.num_bases) comp_ = add_parameter("comp", glorot({options.num_relations, matrices}));
  if (options.root_weight)
    root_ = add_parameter("root", glorot({options.dst_channels.value_or(in), out}));
  if (options.bias) bias_ = add_parameter("bias", Tensor::zeros({{out}}));
}

Tensor RGCNConv::weight_of_each_relation() const {
  if (!comp_.defined()) return widened(weight_);
  return matmul(widened(comp_), widened(weight_).view({weight_.rows(), weight_.cols()}))
      .view(weight_.shape().with(0, options_.num_relations));
}

Tensor RGCNConv::bipartite(const Relations& graph, const Features& x_src, const Features& x_dst,
                           Epilogue epilogue) const {
  require(graph.defined(), kRgcnConv, "the relations are missing");
  require(graph.num_relations() == options_.num_relations, kRgcnConv,
          "the graph must have {} relations, found {}", options_.num_relations,
          graph.num_relations());
  require_dst_rows(kRgcnConv, x_dst.rows(), graph.graph().num_dst());
  const Features sources = x_src.is_quantized() ? x_src : activations(x_src);
  const Tensor messages =
      segment_matmul(aggregate_features(graph.into_groups(), sources, {.reduce = options_.aggr}),
                     weight_of_each_relation(), graph.offsets());
  if (root_.defined()) {
    const Features& own = &x_src == &x_dst ? sources : x_dst;
    Epilogue given = autocasted(Epilogue{.addend = std::exchange(epilogue.addend, {})});
    epilogue.addend = own.is_quantized() ? project_features(own, transpose(root_), std::move(given))
                                         : matmul(activations(own), widened(root_),
                                                  {.epilogue = std::move(given)});
  }
  return aggregate_features(graph.out_of_groups(), messages,
                            {.epilogue = with_bias(std::move(epilogue), bias_)});
}

}  // namespace nearhop
