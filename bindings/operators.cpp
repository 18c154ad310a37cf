#include "operators.h"

#include <nearhop/engine/autocast.h>
#include <nearhop/ops/attention/attention.h>
#include <nearhop/ops/formula/formula.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/segment.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/matmul/relation.h>
#include <nearhop/ops/normalize/gcn_weights.h>
#include <nearhop/ops/quantize/quantize.h>
#include <nearhop/ops/sddmm/sddmm.h>
#include <nearhop/ops/softmax/softmax.h>
#include <nearhop/ops/spgemm/spgemm.h>
#include <nearhop/ops/spmm/spmm.h>
#include <pybind11/stl.h>

#include "call.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Count = std::optional<std::int64_t>;
using TypeName = std::optional<std::string_view>;

std::optional<DType> result_type(TypeName name) {
  return name ? std::optional(parse_dtype(*name)) : std::nullopt;
}

// The inputs are x and the weight, and for an x of int8 its scale.
Call spmm_call(const Graph& graph, std::string_view message, std::string_view reduce,
               Count feature_tile, Count source_block, std::optional<bool> schedule,
               TypeName out_dtype) {
  const SpmmOptions fixed{.message = parse_message(message),
                          .reduce = parse_reduce(reduce),
                          .tuning = {feature_tile, source_block, schedule},
                          .dtype = result_type(out_dtype)};
  return call_of([graph, fixed](Inputs in) {
    SpmmOptions options = fixed;
    options.weight = in[1];
    return in.size() > 2 ? spmm(graph, Quantized{in[0], in[2]}, std::move(options))
                         : spmm(graph, in[0], std::move(options));
  });
}

// The inputs are the operator's three tensors, and the edge features.
Call attention_call(const Graph& graph, std::string_view score, std::optional<double> scale,
                    double negative_slope, double dropout, bool return_weights,
                    TypeName out_dtype) {
  auto* op = &attention;
  if (score == "gat_attention") op = &gat_attention;
  if (score == "gatv2_attention") op = &gatv2_attention;
  return {[=, dtype = result_type(out_dtype)](Inputs in) {
    std::vector<Tensor> outputs(return_weights ? 2 : 1);
    outputs[0] = op(graph, in[0], in[1], in[2],
                    {.edge = in[3],
                     .scale = scale,
                     .negative_slope = negative_slope,
                     .dropout = dropout,
                     .weights = return_weights ? &outputs[1] : nullptr,
                     .dtype = dtype});
    return outputs;
  }};
}

Call formula_call(const Graph& graph, const std::vector<std::string>& sides,
                  const std::vector<std::tuple<std::string, int, int, double>>& steps,
                  std::string_view reduce) {
  Formula formula;
  for (const std::string& side : sides) formula.sides.push_back(parse_side(side));
  for (const auto& [name, a, b, number] : steps) {
    formula.steps.push_back({parse_operation(name), a, b, number});
  }
  return call_of([graph, formula, reduce = parse_reduce(reduce)](Inputs in) {
    return aggregate_formula(graph, formula, {in.begin(), in.end()}, reduce);
  });
}

Call gcn_weights_call(const Graph& graph, bool add_self_loops, bool improved) {
  const GcnOptions options{.add_self_loops = add_self_loops, .improved = improved};
  return call_of([=](Inputs in) {
    return gcn_weights(graph, widened(in[0]), options).weight.to(in[0].dtype());
  });
}

Call spgemm_values_call(const Graph& a, const Graph& b, const Graph& pattern) {
  return call_of([=](Inputs in) {
    const Tensor values = spgemm_values(a, b, pattern, widened(in[0]), widened(in[1]));
    const Tensor& first = in[0].defined() ? in[0] : in[1];
    return first.defined() ? values.to(first.dtype()) : values;
  });
}

void bind_quantizing(py::module_& module) {
  module.def("quantize", [] {
    return Call{[](Inputs in) {
      const auto [values, scale] = quantize(in[0], in[1]);
      return std::vector{values, scale};
    }};
  });
  module.def("dequantize", [](std::string_view name) {
    return call_of(
        [dtype = parse_dtype(name)](Inputs in) { return dequantize({in[0], in[1]}, dtype); });
  });
}

void bind_indexing(py::module_& module) {
  module.def("gather", [] { return call_of([](Inputs in) { return gather(in[0], in[1]); }); });
  module.def("scatter", [](Count size, std::string_view name) {
    return call_of([size, reduce = parse_reduce(name)](Inputs in) {
      return scatter(in[0], in[1], size, reduce);
    });
  });
  module.def("scatter_softmax",
             [] { return call_of([](Inputs in) { return scatter_softmax(in[0], in[1]); }); });
  module.def("segment_reduce", [](std::string_view name) {
    return call_of(
        [reduce = parse_reduce(name)](Inputs in) { return segment_reduce(in[0], in[1], reduce); });
  });
  module.def("segment_softmax",
             [] { return call_of([](Inputs in) { return segment_softmax(in[0], in[1]); }); });
  module.def("segment_matmul",
             [] { return call_of([](Inputs in) { return segment_matmul(in[0], in[1], in[2]); }); });
  module.def("relation_matmul", [] {
    return call_of([](Inputs in) { return relation_matmul(in[0], in[1], in[2]); });
  });
}

}  // namespace

void bind_operators(py::module_& module) {
  module.def("spmm", &spmm_call);
  module.def("sddmm", [](const Graph& graph, std::string_view name, TypeName out_dtype) {
    return call_of([graph, op = parse_edge_op(name), dtype = result_type(out_dtype)](Inputs in) {
      return sddmm(graph, in[0], in[1], op, dtype);
    });
  });
  module.def("edge_softmax", [](const Graph& graph) {
    return call_of([graph](Inputs in) { return edge_softmax(graph, in[0]); });
  });
  module.def("attention", &attention_call);
  module.def("formula", &formula_call);
  module.def("gcn_weights", &gcn_weights_call);
  module.def("spgemm_values", &spgemm_values_call);
  module.def("linear", [] {
    return call_of([](Inputs in) { return linear(in[0], in[1], {.bias = in[2]}); });
  });
  module.def("epilogue", [](std::string_view name, double probability) {
    return call_of([=, activation = parse_activation(name)](Inputs in) {
      return apply_epilogue(in[0], {.activation = activation, .dropout = probability});
    });
  });
  bind_indexing(module);
  bind_quantizing(module);
}

}  // namespace nearhop::python
