#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/normalize.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/validation.h>
#include <nearhop/graph/weights.h>

#include <cmath>

namespace nearhop {
namespace cpu {
namespace {

Tensor weighted_degrees(const Context& /*context*/, const Graph& graph) {
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  Tensor degrees = Tensor::empty({{csr.num_dst}, DType::kFloat64});
  auto* const degree = degrees.mutable_data<double>();
  parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t dst) {
    double total = 0;
    for (std::int64_t e = csr.offsets[dst]; e < csr.offsets[dst + 1]; ++e) total += weight[e];
    degree[dst] = total;
  });
  return degrees;
}

// If a degree is negative, returns the first such node and changes nothing.
std::optional<std::int64_t> invert_roots(const Context& /*context*/, Tensor& degrees) {
  auto* const degree = degrees.mutable_data<double>();
  const auto negative = find_first(degrees.numel(), [=](std::int64_t i) { return degree[i] < 0; });
  if (negative) return negative;
  parallel_each(degrees.numel(), 4,
                [=](std::int64_t i) { degree[i] = inverse_or_zero(std::sqrt(degree[i])); });
  return std::nullopt;
}

Tensor scaled_weights(const Context& /*context*/, const Graph& graph, const Tensor& per_node,
                      WeightScaling scaling, DType dtype) {
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  const auto* const of_node = per_node.data<double>();
  Tensor scaled = Tensor::empty({{csr.num_edges}, dtype});
  dispatch_float(dtype, [&]<class T>() {
    T* const out = scaled.mutable_data<T>();
    parallel_each(csr.num_dst, csr.typical_degree(), [=](std::int64_t dst) {
      for (std::int64_t e = csr.offsets[dst]; e < csr.offsets[dst + 1]; ++e) {
        out[e] = static_cast<T>(weight[e] * factor_of(scaling, of_node, csr.src[e], dst));
      }
    });
  });
  return scaled;
}

}  // namespace
}  // namespace cpu

namespace {

Tensor degrees_of(const Graph& part_or_whole) {
  const Graph graph = local_rows("normalize", part_or_whole);
  if (!graph.is_weighted()) return graph.in_degrees().to(DType::kFloat64);
  return NEARHOP_RUN(weighted_degrees, Context::current(graph.device()), graph);
}

Graph rescale(const Graph& graph, const Tensor& per_node, WeightScaling scaling, DType dtype) {
  const Context context = Context::current(graph.device());
  return Graph(graph.shared_structure(),
               NEARHOP_RUN(scaled_weights, context, graph.local(), per_node, scaling, dtype));
}

}  // namespace

void invert_roots_of_degrees(std::string_view where, Tensor& degrees) {
  if (const auto node = NEARHOP_RUN(invert_roots, Context::current(degrees.device()), degrees)) {
    fail(where, "the edge weights into node {} sum to {}; a degree must not be negative", *node,
         degrees.narrow(0, *node, 1).item());
  }
}

Graph gcn_normalize(const Graph& graph, const GcnOptions& options) {
  if (!graph.is_part()) check_square("gcn_normalize", graph.structure());
  const DType dtype = weight_type(options.dtype);
  const int variant =
      static_cast<int>(dtype) * 4 + (options.add_self_loops ? 2 : 0) + (options.improved ? 1 : 0);
  return graph.memo().get("gcn_normalize", variant, [&] {
    const Graph looped =
        options.add_self_loops ? with_one_loop_each(graph, options.improved ? 2 : 1) : graph;
    Tensor scale = degrees_of(looped);
    invert_roots_of_degrees("gcn_normalize", scale);
    if (graph.is_part()) scale = halo_of(graph).extended(scale);
    return rescale(looped, scale, WeightScaling::kTimesBothEnds, dtype);
  });
}

Graph row_normalize(const Graph& graph, DType dtype) {
  dtype = weight_type(dtype);
  return graph.memo().get("row_normalize", static_cast<int>(dtype), [&] {
    return rescale(graph, degrees_of(graph), WeightScaling::kOverDestination, dtype);
  });
}

Graph mean_normalize(const Graph& graph, DType dtype) {
  dtype = weight_type(dtype);
  return graph.memo().get("mean_normalize", static_cast<int>(dtype), [&] {
    return rescale(graph, graph.in_degrees().to(DType::kFloat64), WeightScaling::kOverDestination,
                   dtype);
  });
}

}  // namespace nearhop
