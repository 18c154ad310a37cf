#include <nearhop/engine/check.h>
#include <nearhop/graph/normalize.h>
#include <nearhop/graph/rewrite.h>
#include <nearhop/graph/validation.h>

#include <cmath>

namespace nearhop {
namespace {

Graph with_one_loop_each(const Graph& graph, double new_loop_weight) {
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  const auto looped_row = [&](std::int64_t dst, const auto& emit) {
    std::int64_t e = csr.offsets[dst];
    const std::int64_t end = csr.offsets[dst + 1];
    double loop = new_loop_weight;
    for (; e < end && csr.src[e] < dst; ++e) emit(csr.src[e], weight[e]);
    for (; e < end && csr.src[e] == dst; ++e) loop = weight[e];
    emit(dst, loop);
    for (; e < end; ++e) emit(csr.src[e], weight[e]);
  };
  // The structure remembers this, so that new weights on the same edges reuse all that it derives.
  const auto& looped = graph.structure().memo().get("one_loop_each", [&] {
    return build_by_rows(csr.num_dst, std::nullopt, csr.typical_degree(), looped_row)
        .shared_structure();
  });
  if (!graph.is_weighted()) return Graph(looped);
  const std::int64_t* const offsets = CsrView(*looped).offsets;
  Tensor weights = Tensor::empty({{looped->num_edges()}, graph.csr_weight().dtype()});
  dispatch_float(weights.dtype(), [&]<class T>() {
    T* const out = weights.mutable_data<T>();
    parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t dst) {
      T* next = out + offsets[dst];
      looped_row(dst, [&](std::int64_t /*src*/, double value) { *next++ = static_cast<T>(value); });
    });
  });
  return Graph(looped, weights);
}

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

Graph gcn_normalize(const Graph& graph, const GcnOptions& options) {
  check_square("gcn_normalize", graph.structure());
  const int variant = static_cast<int>(options.dtype) * 4 + (options.add_self_loops ? 2 : 0) +
                      (options.improved ? 1 : 0);
  return graph.memo().get("gcn_normalize", variant, [&] {
    const Graph looped =
        options.add_self_loops ? with_one_loop_each(graph, options.improved ? 2 : 1) : graph;
    const Buffer<double> scale = weighted_degrees(looped);
    if (const auto node = find_first(scale.size(), [&](std::int64_t i) { return scale[i] < 0; })) {
      fail("gcn_normalize",
           "the edge weights into node {} sum to {}; a degree must not be negative", *node,
           scale[*node]);
    }
    parallel_each(scale.size(), 4,
                  [&](std::int64_t i) { scale[i] = inverse_or_zero(std::sqrt(scale[i])); });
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
