#include <nearhop/engine/machine.h>
#include <nearhop/ops/edges/results.h>

#include <array>

namespace nearhop::cpu {

EdgeResults::EdgeResults(const Context& context, const Graph& graph, const MutableRows& out,
                         DType dtype)
    : context_(context), graph_(graph), out_(out), rows_(out) {
  const std::int64_t row_bytes = out.cols * static_cast<std::int64_t>(size_of(dtype));
  const bool would_fight = graph.edge_order().defined() && row_bytes <= kCacheLine / 4;
  if (!would_fight && dtype == out.dtype) return;
  staged_ = context.scratch<std::byte>(graph.num_edges() * row_bytes);
  rows_ = {{staged_.data(), out.cols}, out.cols, dtype};
}

void EdgeResults::finish() const {
  if (!is_staged()) return;
  if (!graph_.edge_order().defined()) {
    return parallel_combine(context_,
                            {rows_.dtype, Combine::kCopy, graph_.num_edges(), out_, rows_});
  }
  const Tensor& positions = graph_.edge_positions();
  const bool is_large = staged_.size() > cache_sizes().core;
  constexpr std::int64_t kChunk = 4096;
  parallel_for(graph_.num_edges(), kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<std::int64_t, kChunk> index;
    dispatch_index(positions.dtype(), [&]<class Index>() {
      std::copy(positions.data<Index>() + begin, positions.data<Index>() + end, index.begin());
    });
    Rows staged = rows_.listed(index.data());
    staged.is_scattered = is_large;
    combine({rows_.dtype, Combine::kCopy, end - begin, out_.from(begin), staged});
  });
}

}  // namespace nearhop::cpu
