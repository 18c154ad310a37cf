#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/spgemm/kernels.h>
#include <nearhop/ops/spgemm/product.h>

namespace nearhop {

void check_factors(std::string_view where, const Graph& a, const Graph& b) {
  for (const Graph* const factor : {&a, &b}) check_whole(where, factor->structure());
  require_same_device(where, "b", b.device(), "a", a.device());
  require(a.num_src() == b.num_dst(), where,
          "b must have a destination for each of a's {} sources, found {}", a.num_src(),
          b.num_dst());
}

void check_product_shape(std::string_view where, std::string_view name, const Graph& graph,
                         const Graph& a, const Graph& b) {
  require_same_device(where, name, graph.device(), "a", a.device());
  require(graph.num_src() == b.num_src() && graph.num_dst() == a.num_dst(), where,
          "{} must have the product's {} sources and {} destinations, found {} and {}", name,
          b.num_src(), a.num_dst(), graph.num_src(), graph.num_dst());
}

DType weight_type(const Graph& graph) {
  const bool is_double = graph.is_weighted() && graph.csr_weight().dtype() == DType::kFloat64;
  return is_double ? DType::kFloat64 : DType::kFloat32;
}

DType weight_type(const Graph& a, const Graph& b) {
  return weight_type(a) == DType::kFloat64 ? DType::kFloat64 : weight_type(b);
}

Graph graph_product(std::string_view where, const Graph& a, const Graph& b,
                    const SpgemmOptions& options, Weights weights) {
  check_factors(where, a, b);
  if (options.mask) check_product_shape(where, "mask", *options.mask, a, b);
  require(options.mask || !options.complement_mask, where, "complement_mask needs a mask");
  const Pruning pruning{options.top_k, options.threshold};
  pruning.check(where);
  const DType dtype = options.dtype.value_or(weight_type(a, b));
  require(dtype == DType::kFloat32 || dtype == DType::kFloat64, where,
          "dtype must be float32 or float64, found {}", dtype);

  const bool reads_weights = weights == Weights::kKept || pruning.is_active();
  const Tensor a_weight = reads_weights ? a.to(dtype).csr_weight() : Tensor();
  const Tensor b_weight = reads_weights ? b.to(dtype).csr_weight() : Tensor();
  const SpgemmArgs args{.where = where,
                        .operands = {.dtype = dtype,
                                     .a = &a.structure(),
                                     .a_weight = a_weight.matrix().data,
                                     .b = &b.structure(),
                                     .b_weight = b_weight.matrix().data},
                        .keeps_weights = weights == Weights::kKept,
                        .mask = options.mask ? &options.mask->structure() : nullptr,
                        .complement_mask = options.complement_mask,
                        .pruning = pruning,
                        .memory_limit = options.memory_limit,
                        .accumulator = options.accumulator};
  return NEARHOP_RUN(spgemm, Context::current(a.device()), args);
}

Graph spgemm(const Graph& a, const Graph& b, const SpgemmOptions& options) {
  return graph_product("spgemm", a, b, options, Weights::kKept);
}

Graph spgemm_pattern(const Graph& a, const Graph& b, const SpgemmOptions& options) {
  return graph_product("spgemm_pattern", a, b, options, Weights::kDropped);
}

}  // namespace nearhop
