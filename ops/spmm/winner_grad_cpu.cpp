// A scatter, in time proportional to nodes x width; gathering over the transpose would take
// edges x width. Each task owns a cache line of columns for a range of sources, and adds to them in
// the order of the destinations, so neither atomics nor the thread count come into the result.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/spmm/kernels.h>

#include <array>

namespace nearhop::cpu {
namespace {

template <class T>
constexpr std::int64_t kSlice = kCacheLine / sizeof(Accumulator<T>);

// Some columns of some sources.
struct Share {
  std::int64_t col;
  std::int64_t cols;
  std::int64_t first_src;
  std::int64_t num_src;
};

// The additions of a few destinations are listed, and their places prefetched, before any is made.
template <class T>
void add_winners(const WinnerGradArgs args, const Share share, Accumulator<T>* sums) {
  constexpr std::int64_t kRowsAtOnce = 16;
  const CsrView csr(*args.structure);
  const T* const weight = static_cast<const T*>(args.weight);
  std::array<Accumulator<T>*, kRowsAtOnce * kSlice<T>> places;
  std::array<Accumulator<T>, kRowsAtOnce * kSlice<T>> terms;
  for (std::int64_t begin = 0; begin < csr.num_dst; begin += kRowsAtOnce) {
    std::size_t count = 0;
    for (std::int64_t dst = begin; dst < std::min(begin + kRowsAtOnce, csr.num_dst); ++dst) {
      const std::int64_t later = std::min(dst + kRowsAtOnce, csr.num_dst - 1);
      __builtin_prefetch(args.winner.row<std::int32_t>(later) + share.col);
      __builtin_prefetch(args.grad.row<T>(later) + share.col);
      __builtin_prefetch(csr.src + csr.offsets[later]);
      const std::int32_t* const winner = args.winner.row<std::int32_t>(dst) + share.col;
      const T* const grad = args.grad.row<T>(dst) + share.col;
      if (winner[0] == kNoWinner) continue;
      const std::int64_t first_edge = csr.offsets[dst];
      for (std::int64_t j = 0; j < share.cols; ++j) {
        const std::int64_t edge = first_edge + winner[j];
        const std::int64_t src = csr.src[edge] - share.first_src;
        const bool is_ours =
            static_cast<std::uint64_t>(src) < static_cast<std::uint64_t>(share.num_src);
        places[count] = sums + (is_ours ? src : 0) * share.cols + j;
        terms[count] = weight != nullptr ? weight[edge] * grad[j] : grad[j];
        __builtin_prefetch(places[count], 1);
        count += is_ours ? 1 : 0;
      }
    }
    for (std::size_t i = 0; i < count; ++i) *places[i] += terms[i];
  }
}

template <class T>
void scatter(const Context& context, const WinnerGradArgs& args) {
  const std::int64_t num_src = args.structure->num_src();
  const std::int64_t num_slices = ceil_div(args.width, kSlice<T>);
  const std::int64_t work = (num_src + args.structure->num_dst()) * args.width;
  const std::int64_t threads = std::min<std::int64_t>(ceil_div(work, grain_for(1)), num_threads());
  const std::int64_t range = ceil_div(num_src, ceil_div(threads, num_slices));
  const auto worker = [&](TaskQueue& queue) {
    const auto sums = context.scratch<Accumulator<T>>(range * std::min(kSlice<T>, args.width));
    while (const auto task = queue.next()) {
      const std::int64_t col = *task % num_slices * kSlice<T>;
      const std::int64_t first = *task / num_slices * range;
      const Share share{col, std::min(kSlice<T>, args.width - col), first,
                        std::min(range, num_src - first)};
      std::ranges::fill(sums, 0);
      add_winners<T>(args, share, sums.data());
      for (std::int64_t i = 0; i < share.num_src; ++i) {
        __builtin_prefetch(args.grad_x.row<T>(std::min(first + i + 32, num_src - 1)) + col, 1);
        std::copy_n(&sums[i * share.cols], share.cols, args.grad_x.row<T>(first + i) + col);
      }
    }
  };
  run_workers(num_slices * ceil_div(num_src, range), worker, threads);
}

}  // namespace

void winner_grad(const Context& context, const WinnerGradArgs& args) {
  if (args.width == 0 || args.structure->num_src() == 0) return;
  dispatch_float(args.dtype, [&]<class T>() { scatter<T>(context, args); });
}

}  // namespace nearhop::cpu
