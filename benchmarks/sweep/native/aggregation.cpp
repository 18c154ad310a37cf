#include "feature.h"

namespace sweep {
namespace {

enum class EdgeValue : std::uint8_t { kNone, kNumber, kVector };

Feature aggregating(nh::Reduce reduce, EdgeValue weight = EdgeValue::kNone,
                    nh::DType dtype = nh::DType::kFloat32) {
  return [=](const Case& c) {
    const nh::Shape shape{c.num_nodes(), c.width};
    Tensors operands{c.values(0, shape).to(dtype)};
    if (weight == EdgeValue::kNumber) operands.push_back(c.values(1, {c.num_edges()}));
    if (weight == EdgeValue::kVector) operands.push_back(c.values(1, {c.num_edges(), c.width}));
    return on_graph(c, operands, shape, [reduce](const nh::Graph& g, const Tensors& in) {
      return nh::spmm(g, in[0], {.weight = in.size() > 1 ? in[1] : nh::Tensor(), .reduce = reduce});
    });
  };
}

Feature aggregating_int8(nh::Reduce reduce) {
  return [reduce](const Case& c) {
    const nh::Quantized x = nh::quantize(c.values(0, {c.num_nodes(), c.width}));
    return on_graph(c, {}, {}, [x, reduce](const nh::Graph& g, const Tensors& /*in*/) {
      return nh::spmm(g, x, {.reduce = reduce});
    });
  };
}

Method quantizing(const Case& c) {
  return [x = c.values(0, {c.num_nodes(), c.width})]() -> Call {
    return [x] { return Tensors{nh::dequantize(nh::quantize(x))}; };
  };
}

Features aggregation_features() {
  return {{"spmm sum", aggregating(nh::Reduce::kSum)},
          {"spmm mean", aggregating(nh::Reduce::kMean)},
          {"spmm max", aggregating(nh::Reduce::kMax)},
          {"spmm min", aggregating(nh::Reduce::kMin)},
          {"spmm weighted", aggregating(nh::Reduce::kSum, EdgeValue::kNumber)},
          {"spmm vector weights", aggregating(nh::Reduce::kSum, EdgeValue::kVector)},
          {"spmm bfloat16", aggregating(nh::Reduce::kSum, EdgeValue::kNone, nh::DType::kBFloat16)},
          {"spmm int8", aggregating_int8(nh::Reduce::kSum)},
          {"spmm int8 max", aggregating_int8(nh::Reduce::kMax)},
          {"quantize and dequantize", quantizing}};
}

const Enrol kAggregation(aggregation_features);

}  // namespace
}  // namespace sweep
