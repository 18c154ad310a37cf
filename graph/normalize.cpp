#include <nearhop/engine/check.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/normalize.h>
#include <nearhop/graph/rewrite.h>
#include <nearhop/graph/validation.h>

#include <cmath>

namespace nearhop {
namespace {

Buffer<double> weighted_degrees(const Graph& graph) {
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  Buffer<double> degree(csr.num_dst);
  parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t dst) {
    double total = 0;
    for (std::int64_t e = csr.offsets[dst]; e < csr.offsets[dst + 1]; ++e) total += weight[e];
    degree[dst] = total;
  });
  return degree;
}

double inverse_or_zero(double value) { return value == 0 ? 0 : 1 / value; }

// The same structure, with each weight multiplied by factor(src, dst).
template <class Factor>
Graph rescale(const Graph& graph, DType dtype, const Factor& factor) {
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  Tensor scaled = Tensor::empty({{csr.num_edges}, dtype});
  dispatch_float(dtype, [&]<class T>() {
    T* const out = scaled.mutable_data<T>();
    parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t dst) {
      for (std::int64_t e = csr.offsets[dst]; e < csr.offsets[dst + 1]; ++e) {
        out[e] = static_cast<T>(weight[e] * factor(csr.src[e], dst));
      }
    });
  });
  return Graph(graph.shared_structure(), scaled);
}

}  // namespace

void invert_roots_of_degrees(std::string_view where, std::span<double> degrees) {
  const auto count = std::ssize(degrees);
  if (const auto node = find_first(count, [&](std::int64_t i) { return degrees[i] < 0; })) {
    fail(where, "the edge weights into node {} sum to {}; a degree must not be negative", *node,
         degrees[*node]);
  }
  parallel_each(count, 4,
                [&](std::int64_t i) { degrees[i] = inverse_or_zero(std::sqrt(degrees[i])); });
}

Graph gcn_normalize(const Graph& graph, const GcnOptions& options) {
  check_square("gcn_normalize", graph.structure());
  const int variant = static_cast<int>(options.dtype) * 4 + (options.add_self_loops ? 2 : 0) +
                      (options.improved ? 1 : 0);
  return graph.memo().get("gcn_normalize", variant, [&] {
    const Graph looped =
        options.add_self_loops ? with_one_loop_each(graph, options.improved ? 2 : 1) : graph;
    const Buffer<double> scale = weighted_degrees(looped);
    invert_roots_of_degrees("gcn_normalize", scale);
    return rescale(looped, options.dtype,
                   [&](NodeId src, std::int64_t dst) { return scale[src] * scale[dst]; });
  });
}

Graph row_normalize(const Graph& graph, DType dtype) {
  return graph.memo().get("row_normalize", static_cast<int>(dtype), [&] {
    const Buffer<double> degree = weighted_degrees(graph);
    return rescale(graph, dtype,
                   [&](NodeId /*src*/, std::int64_t dst) { return inverse_or_zero(degree[dst]); });
  });
}

Graph mean_normalize(const Graph& graph, DType dtype) {
  return graph.memo().get("mean_normalize", static_cast<int>(dtype), [&] {
    const CsrView csr(graph.structure());
    return rescale(graph, dtype, [&](NodeId /*src*/, std::int64_t dst) {
      return 1 / static_cast<double>(csr.degree(dst));
    });
  });
}

}  // namespace nearhop
