// A thread for each edge of the looped graph finds, by binary search, the edge that it comes from.
#include <nearhop/graph/gpu/csr.h>
#include <nearhop/graph/gpu/kernels.h>

namespace nearhop::gpu {
namespace {

struct LoopedEdge {
  std::int64_t src;
  std::int64_t dst;
  std::int64_t old_position;  // the old number of edges, for a new loop
};

__device__ __forceinline__ LoopedEdge looped_edge(const Csr& old, const std::int64_t* offsets,
                                                  std::int64_t position) {
  const std::int64_t dst = owner_of(offsets, old.num_dst, position);
  const std::int64_t loops_begin = old.first_from(dst, dst);
  const std::int64_t loops_end = old.first_from(dst, dst + 1);
  std::int64_t edge = old.offsets[dst] + position - offsets[dst];
  if (edge == loops_begin)
    return {dst, dst, loops_end > loops_begin ? loops_end - 1 : old.num_edges};
  if (edge > loops_begin) edge += loops_end - loops_begin - 1;
  return {old.src[edge], dst, edge};
}

template <class T>
void carry_weights(const Context& context, const Csr& old, const Csr& looped, const T* weight,
                   T of_new_loop, T* out) {
  for_each(context, looped.num_edges, [=] __device__(std::int64_t position) {
    const std::int64_t edge = looped_edge(old, looped.offsets, position).old_position;
    out[position] = edge == old.num_edges ? of_new_loop : weight[edge];
  });
}

}  // namespace

Graph looped_pattern(const Context& context, const Structure& structure) {
  const Csr old(structure);
  Tensor offsets = Tensor::empty(structure.offsets().spec(), context.device());
  auto* const begin = offsets.mutable_data<std::int64_t>();
  lay_out(context, old.num_dst, begin, [=] __device__(std::int64_t dst) {
    const std::int64_t loops = old.first_from(dst, dst + 1) - old.first_from(dst, dst);
    return old.degree(dst) - loops + (dst < old.num_src ? 1 : 0);
  });
  Tensor src =
      Tensor::empty({{fetch(context, begin + old.num_dst)}, DType::kInt32}, context.device());
  auto* const out = src.mutable_data<NodeId>();
  for_each(context, src.numel(), [=] __device__(std::int64_t position) {
    out[position] = static_cast<NodeId>(looped_edge(old, begin, position).src);
  });
  return Graph(std::make_shared<const Structure>(old.num_src, offsets, src));
}

Tensor looped_weights(const Context& context, const Graph& graph, const Structure& looped,
                      double new_loop_weight) {
  const Tensor& given = graph.csr_weight();
  Tensor weights = Tensor::empty({{looped.num_edges()}, given.dtype()}, context.device());
  dispatch_float(given.dtype(), [&]<class T>() {
    carry_weights(context, Csr(graph.structure()), Csr(looped), given.data<T>(),
                  static_cast<T>(new_loop_weight), weights.mutable_data<T>());
  });
  return weights;
}

LoopNumbers number_looped_edges(const Context& context, const Graph& graph,
                                const Structure& looped) {
  const Csr old(graph.structure());
  const EdgeNumbers old_number(graph);
  const std::int64_t num_kept = looped.num_edges() - std::min(old.num_src, old.num_dst);

  const auto counts = context.scratch<std::int64_t>(old.num_edges);
  std::int64_t* const new_number = counts.data();
  for_each(context, old.num_edges, [=] __device__(std::int64_t edge) {
    new_number[old_number[edge]] = old.src[edge] == old.dst_of(edge) ? 0 : 1;
  });
  exclusive_sum(context, new_number, old.num_edges);

  const TensorSpec spec{{looped.num_edges()}, DType::kInt64};
  LoopNumbers numbers{Tensor::empty(spec, context.device()), Tensor::empty(spec, context.device())};
  auto* const number_at = numbers.order.mutable_data<std::int64_t>();
  auto* const origin = numbers.origins.mutable_data<std::int64_t>();
  const std::int64_t* const offsets = Csr(looped).offsets;
  for_each(context, looped.num_edges(), [=] __device__(std::int64_t position) {
    const LoopedEdge edge = looped_edge(old, offsets, position);
    const bool is_new = edge.old_position == old.num_edges;
    const std::int64_t was = is_new ? old.num_edges : old_number[edge.old_position];
    number_at[position] = edge.src == edge.dst ? num_kept + edge.dst : new_number[was];
    origin[number_at[position]] = was;
  });
  return numbers;
}

}  // namespace nearhop::gpu
