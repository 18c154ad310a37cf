// A scatter, in time proportional to nodes x width; gathering over the transpose would take
// edges x width. Each task owns a cache line of columns for a range of sources, and adds to them in
// the order of the destinations, so neither atomics nor the thread count come into the result.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/spmm/kernels.h>

namespace nearhop::cpu {
namespace {

template <class T>
void scatter(const Context& context, const WinnerGradArgs& args) {
  constexpr std::int64_t kSlice = kCacheLine / sizeof(Accumulator<T>);
  const CsrView csr(*args.structure);
  const T* const weight = static_cast<const T*>(args.weight);
  const std::int64_t num_slices = ceil_div(args.width, kSlice);
  const bool is_small = (csr.num_src + csr.num_dst) * args.width < grain_for(1);
  const std::int64_t range =
      ceil_div(csr.num_src, is_small ? 1 : ceil_div(num_threads(), num_slices));

  run_workers(num_slices * ceil_div(csr.num_src, range), [&](TaskQueue& queue) {
    const auto sums = context.scratch<Accumulator<T>>(range * std::min(kSlice, args.width));
    while (const auto task = queue.next()) {
      const std::int64_t col = *task % num_slices * kSlice;
      const std::int64_t cols = std::min(kSlice, args.width - col);
      const std::int64_t first = *task / num_slices * range;
      const std::int64_t last = std::min(first + range, csr.num_src);
      std::ranges::fill(sums, 0);
      for (std::int64_t dst = 0; dst < csr.num_dst; ++dst) {
        const std::int32_t* const winner = args.winner.row<std::int32_t>(dst) + col;
        const T* const grad = args.grad.row<T>(dst) + col;
        for (std::int64_t j = 0; j < cols && winner[j] != kNoWinner; ++j) {
          const std::int64_t edge = csr.offsets[dst] + winner[j];
          const NodeId src = csr.src[edge];
          if (src < first || src >= last) continue;
          sums[(src - first) * cols + j] += weight != nullptr ? weight[edge] * grad[j] : grad[j];
        }
      }
      for (std::int64_t src = first; src < last; ++src) {
        std::copy_n(&sums[(src - first) * cols], cols, args.grad_x.row<T>(src) + col);
      }
    }
  });
}

}  // namespace

void winner_grad(const Context& context, const WinnerGradArgs& args) {
  if (args.width == 0 || args.structure->num_src() == 0) return;
  dispatch_float(args.dtype, [&]<class T>() { scatter<T>(context, args); });
}

}  // namespace nearhop::cpu
