#include <nearhop/ops/edges/results.h>
#include <nearhop/ops/softmax/kernels.h>
#include <nearhop/ops/softmax/row_softmax.h>

#include <cmath>
#include <limits>

namespace nearhop::cpu {

RowSoftmax::RowSoftmax(const EdgeWalk& walk, std::int64_t heads)
    : walk_(walk),
      heads_(heads),
      memory_(walk.context().scratch<std::byte>(walk.traversal().num_pieces * kNumStatistics *
                                                heads * size_of(walk.dtype()))),
      pieces_{memory_.data(), heads} {
  std::ranges::fill(memory_, std::byte{0});
}

template <class T>
void RowSoftmax::merge(const Hub& hub) const {
  const std::int64_t end = hub.first_piece + hub.num_pieces;
  for (std::int64_t head = 0; head < heads_; ++head) {
    const auto at = [&](std::int64_t piece, Statistic which) -> T& {
      return statistic<T>(piece, which)[head];
    };
    T max = std::numeric_limits<T>::lowest();
    for (std::int64_t p = hub.first_piece; p < end; ++p) max = std::max(max, at(p, kMax));
    const auto total_of = [&](std::int64_t p) {
      return at(p, kTotal) * std::exp(at(p, kMax) - max);
    };
    double total = 0;
    for (std::int64_t p = hub.first_piece; p < end; ++p) total += total_of(p);
    // Weights that the survey normalised itself sum to 1 in each piece. Given ones leave no total.
    double dot = 0;
    for (std::int64_t p = hub.first_piece; p < end; ++p) {
      dot += at(p, kDot) * (total == 0 ? 1 : total_of(p) / total);
    }
    for (std::int64_t p = hub.first_piece; p < end; ++p) {
      at(p, kMax) = max;
      at(p, kTotal) = static_cast<T>(total);
      at(p, kDot) = static_cast<T>(dot);
    }
  }
}

void RowSoftmax::run(const EdgeWalk::Worker& worker) {
  walk_.run_on_pieces(worker);
  dispatch_float(walk_.dtype(), [&]<class T>() {
    for (const Hub& hub : walk_.traversal().hubs) merge<T>(hub);
  });
  is_surveying_ = false;
  walk_.run(worker);
}

void edge_softmax(const Context& context, const EdgeSoftmaxArgs& args) {
  const std::int64_t heads = args.out.cols;
  if (heads == 0) return;
  const EdgeWalk walk(context, *args.graph, {args.dtype, heads, /*gathers=*/false});
  RowSoftmax softmax(walk, heads);
  const EdgeResults results(context, *args.graph, args.out, args.dtype);
  softmax.run([&](EdgeBatch& batch) {
    const MutableRows weights = batch.scratch(heads);
    const MutableRows spare = batch.scratch(heads);
    while (batch.next()) {
      batch.copy(weights, batch.at_edge(args.scores));
      softmax.normalize(batch, weights, spare);
      if (!softmax.is_surveying()) batch.copy(results.of(batch), weights);
    }
  });
  results.finish();
}

void edge_softmax_grad(const Context& context, const EdgeSoftmaxGradArgs& args) {
  const std::int64_t heads = args.grad.cols;
  if (heads == 0) return;
  const EdgeWalk walk(context, *args.graph, {args.dtype, heads, /*gathers=*/false});
  RowSoftmax softmax(walk, heads);
  const EdgeResults results(context, *args.graph, args.grad_scores, args.dtype);
  softmax.run([&](EdgeBatch& batch) {
    const MutableRows weights = batch.scratch(heads);
    const MutableRows grad = batch.scratch(heads);
    const MutableRows result = batch.scratch(heads);
    while (batch.next()) {
      batch.copy(weights, batch.at_edge(args.weights));
      batch.copy(grad, batch.at_edge(args.grad));
      softmax.differentiate(batch, result, weights, grad);
      if (!softmax.is_surveying()) batch.copy(results.of(batch), result);
    }
  });
  results.finish();
}

}  // namespace nearhop::cpu
