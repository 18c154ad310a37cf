#include <nearhop/models/builtin_model.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/share/share.h>

namespace nearhop {

BuiltinModel::BuiltinModel(ModelKind kind, ModelOptions options)
    : kind_(kind), options_(std::move(options)) {
  check_options(kind_, options_);
}

Tensor BuiltinModel::forward_blocks(const Sample& sample, const Features& x,
                                    const ModelInputs& inputs) const {
  const std::optional<int> count = num_hops();
  return count ? run(Hops(sample, *count), x, inputs) : Model::forward_blocks(sample, x, inputs);
}

void BuiltinModel::check_features(const Hops& hops, const Features& x, std::int64_t columns) const {
  const std::string_view where = name_of(kind_);
  require(x.defined(), where, "x is missing (undefined, or None)");
  const Shape shape = x.is_sparse() ? Shape{x.rows(), x.cols()} : x.values().shape();
  require(shape.rank() == 2 && x.cols() == columns, where,
          "x must be a matrix of {} columns, found shape {}", columns, shape);
  require(x.rows() == hops.graph(0).num_src(), where,
          "x must have a row for each of the graph's {} sources, found {}", hops.graph(0).num_src(),
          x.rows());
}

Features BuiltinModel::input(const Hops& hops, const Features& x) const {
  check_features(hops, x, options_.in_channels);
  const double probability = in_training(options_.input_dropout);
  if (x.is_quantized()) return probability > 0 ? dropout(activations(x), probability) : x;
  require_real(name_of(kind_), "x", x.values());
  // Ahead of the dropout, the conversion is work on constants, which a plan does once.
  return feature_dropout(probability > 0 && awaits_cast(x) ? activations(x) : x, probability);
}

Sampling BuiltinModel::gcn_sampling(const Graph& graph, bool add_self_loops) const {
  const GcnOptions scaling{.add_self_loops = add_self_loops,
                           .dtype = accumulator_of(parameters().front().dtype())};
  return {gcn_normalize(graph, scaling), {.carry_weights = true}};
}

}  // namespace nearhop
