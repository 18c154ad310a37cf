#include "feature.h"

namespace sweep {
namespace {

Method propagating_product(const Case& c) {
  const nh::Shape rows{c.num_nodes(), c.width};
  return on_graph(c, {c.values(0, rows)}, rows, [](const nh::Graph& g, const Tensors& in) {
    const auto message = [](auto& x_j, auto& x_i, auto& /*edge*/) { return nh::mul(x_j, x_i); };
    return nh::propagate(g, message, in[0], {.x_dst = in[0]});
  });
}

Method propagating_mlp(const Case& c) {
  constexpr std::int64_t kHidden = 64;
  const nh::Shape rows{c.num_nodes(), c.width};
  const Tensors operands{c.values(0, rows), c.values(1, {kHidden, 2 * c.width}),
                         c.values(2, {c.width, kHidden})};
  return on_graph(c, operands, rows, [](const nh::Graph& g, const Tensors& in) {
    const auto message = [in](auto& x_j, auto& x_i, auto& /*edge*/) {
      const nh::Epilogue relu{.activation = nh::Activation::kRelu};
      return nh::linear(nh::linear(nh::concat({x_i, x_j}), in[1], relu), in[2]);
    };
    return nh::propagate(g, message, in[0], {.x_dst = in[0]});
  });
}

Features messages_features() {
  return {{"propagate, a product", propagating_product}, {"propagate, an MLP", propagating_mlp}};
}

const Enrol kMessages(messages_features);

}  // namespace
}  // namespace sweep
