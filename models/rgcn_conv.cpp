#include <nearhop/models/options.h>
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
  if (!comp_.defined()) return weight_;
  return matmul(comp_, weight_.view({weight_.rows(), weight_.cols()}))
      .view(weight_.shape().with(0, options_.num_relations));
}

Tensor RGCNConv::bipartite(const Relations& graph, const Features& x_src, const Features& x_dst,
                           Epilogue epilogue) const {
  require(graph.defined(), kRgcnConv, "the relations are missing");
  require(graph.num_relations() == options_.num_relations, kRgcnConv,
          "the graph must have {} relations, found {}", options_.num_relations,
          graph.num_relations());
  require(x_dst.rows() == graph.graph().num_dst(), kRgcnConv,
          "x must have a row for each of the graph's {} destinations, found {}",
          graph.graph().num_dst(), x_dst.rows());
  const Tensor sources = x_src.to_dense();
  const Tensor messages =
      segment_matmul(spmm(graph.into_groups(), sources, {.reduce = options_.aggr}),
                     weight_of_each_relation(), graph.offsets());
  if (root_.defined()) {
    epilogue.addend = matmul(&x_src == &x_dst ? sources : x_dst.to_dense(), root_,
                             {.epilogue = {.addend = std::exchange(epilogue.addend, {})}});
  }
  return spmm(graph.out_of_groups(), messages, {.epilogue = with_bias(std::move(epilogue), bias_)});
}

}  // namespace nearhop
