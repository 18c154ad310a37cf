// A scatter, in time proportional to nodes x width; gathering over the transpose would take
// edges x width. Each task owns some columns of some sources, and adds to them in the order of the
// destinations, so neither atomics nor the thread count come into the result.
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>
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
  const CsrView csr(args.graph->structure());
  const EdgeNumbers number(*args.graph);
  const MatrixRef weight = args.factor.matrix;
  std::array<std::int64_t, kSlice<T>> head{};
  for (std::int64_t j = 0; j < share.cols; ++j) {
    head[j] = (share.col + j) * args.factor.cols / args.grad.cols;
  }
  std::array<Accumulator<T>*, kRowsAtOnce * kSlice<T>> places;
  std::array<Accumulator<T>, kRowsAtOnce * kSlice<T>> terms;
  for (std::int64_t begin = 0; begin < csr.num_dst; begin += kRowsAtOnce) {
    std::size_t count = 0;
    for (std::int64_t dst = begin; dst < std::min(begin + kRowsAtOnce, csr.num_dst); ++dst) {
      const std::int64_t later = std::min(dst + kRowsAtOnce, csr.num_dst - 1);
      __builtin_prefetch(args.winner.row<std::int32_t>(later) + share.col);
      __builtin_prefetch(args.grad.matrix.row<T>(later) + share.col);
      __builtin_prefetch(csr.src + csr.offsets[later]);
      const std::int32_t* const winner = args.winner.row<std::int32_t>(dst) + share.col;
      const T* const grad = args.grad.matrix.row<T>(dst) + share.col;
      if (winner[0] == kNoWinner) continue;
      const std::int64_t first_edge = csr.offsets[dst];
      for (std::int64_t j = 0; j < share.cols; ++j) {
        const std::int64_t edge = first_edge + winner[j];
        const std::int64_t src = csr.src[edge] - share.first_src;
        const bool is_ours =
            static_cast<std::uint64_t>(src) < static_cast<std::uint64_t>(share.num_src);
        places[count] = sums + (is_ours ? src : 0) * share.cols + j;
        terms[count] =
            weight.data != nullptr ? weight.row<T>(number[edge])[head[j]] * grad[j] : grad[j];
        __builtin_prefetch(places[count], 1);
        count += is_ours ? 1 : 0;
      }
    }
    for (std::size_t i = 0; i < count; ++i) *places[i] += terms[i];
  }
}

std::int64_t threads_to_scatter(const WinnerGradArgs& args) {
  const std::int64_t work = (args.graph->num_src() + args.graph->num_dst()) * args.grad.cols;
  return std::min<std::int64_t>(ceil_div(work, grain_for(1)), num_threads());
}

// A cache line of columns at a time, into sums that lie side by side.
template <class T>
void scatter_by_slices(const Context& context, const WinnerGradArgs& args) {
  const std::int64_t num_src = args.graph->num_src();
  const std::int64_t num_slices = ceil_div(args.grad.cols, kSlice<T>);
  const std::int64_t threads = threads_to_scatter(args);
  const std::int64_t range = ceil_div(num_src, ceil_div(threads, num_slices));
  const auto worker = [&](TaskQueue& queue) {
    const auto sums = context.scratch<Accumulator<T>>(range * std::min(kSlice<T>, args.grad.cols));
    while (const auto task = queue.next()) {
      const std::int64_t col = *task % num_slices * kSlice<T>;
      const std::int64_t first = *task / num_slices * range;
      const Share share{col, std::min(kSlice<T>, args.grad.cols - col), first,
                        std::min(range, num_src - first)};
      std::ranges::fill(sums, 0);
      add_winners<T>(args, share, sums.data());
      for (std::int64_t i = 0; i < share.num_src; ++i) {
        __builtin_prefetch(args.out.matrix.row<T>(std::min(first + i + 32, num_src - 1)) + col, 1);
        std::copy_n(&sums[i * share.cols], share.cols, args.out.matrix.row<T>(first + i) + col);
      }
    }
  };
  run_workers(num_slices * ceil_div(num_src, range), worker, threads);
}

template <class T>
void add_winners_in_place(const WinnerGradArgs args, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kRowsAhead = 8;
  const CsrView csr(args.graph->structure());
  const EdgeNumbers number(*args.graph);
  const MatrixRef weight = args.factor.matrix;
  const MutableMatrixRef out = args.out.matrix;
  const std::int64_t head_cols = args.grad.cols / std::max<std::int64_t>(args.factor.cols, 1);
  if (end - begin == out.ld) {
    std::fill_n(out.row<T>(0), csr.num_src * out.ld, T{});
  } else {
    for (std::int64_t src = 0; src < csr.num_src; ++src) {
      std::fill(out.row<T>(src) + begin, out.row<T>(src) + end, T{});
    }
  }
  const bool prefetches = outgrows_cache(args.dtype, csr.num_src * args.grad.cols);
  for (std::int64_t dst = 0; dst < csr.num_dst; ++dst) {
    if (prefetches && dst + kRowsAhead < csr.num_dst) {
      for (const NodeId src : csr.row(dst + kRowsAhead))
        __builtin_prefetch(out.row<T>(src) + begin, 1);
    }
    const std::int32_t* const winner = args.winner.row<std::int32_t>(dst);
    if (winner[begin] == kNoWinner) continue;
    const T* const grad = args.grad.matrix.row<T>(dst);
    const std::int64_t first = csr.offsets[dst];
    if (weight.data == nullptr) {
      for (std::int64_t j = begin; j < end; ++j)
        out.row<T>(csr.src[first + winner[j]])[j] += grad[j];
      continue;
    }
    for (std::int64_t j = begin, head = begin / head_cols; j < end; ++head) {
      for (; j < std::min((head + 1) * head_cols, end); ++j) {
        const std::int64_t edge = first + winner[j];
        out.row<T>(csr.src[edge])[j] += weight.row<T>(number[edge])[head] * grad[j];
      }
    }
  }
}

// Straight into the result, where that is in cache or a row's few sources share its columns.
template <class T>
void scatter_in_place(const WinnerGradArgs& args) {
  const std::int64_t num_slices = ceil_div(args.grad.cols, kSlice<T>);
  // Threads meet in a cache line of each row, which must be a small part of it.
  const std::int64_t parts = std::clamp<std::int64_t>(num_slices / 4, 1, threads_to_scatter(args));
  run_workers(parts, [&](TaskQueue& queue) {
    while (const auto part = queue.next()) {
      add_winners_in_place<T>(
          args, num_slices * *part / parts * kSlice<T>,
          std::min(num_slices * (*part + 1) / parts * kSlice<T>, args.grad.cols));
    }
  });
}

}  // namespace

void winner_grad_of_x(const Context& context, const WinnerGradArgs& args) {
  if (args.grad.cols == 0 || args.graph->num_src() == 0) return;
  constexpr std::int64_t kFewSources = 8;
  const bool is_sparse = args.graph->num_edges() <= kFewSources * args.graph->num_dst();
  dispatch_float(args.dtype, [&]<class T>() {
    const std::int64_t bytes = args.graph->num_src() * args.grad.cols * std::int64_t{sizeof(T)};
    if (is_sparse || bytes <= 4 * cache_sizes().core) return scatter_in_place<T>(args);
    scatter_by_slices<T>(context, args);
  });
}

// An edge belongs to one destination, so threads that share those out never meet.
void winner_grad_of_weight(const Context& /*context*/, const WinnerGradArgs& args) {
  if (args.grad.cols == 0) return;
  const CsrView csr(args.graph->structure());
  const EdgeNumbers number(*args.graph);
  const std::int64_t head_cols = args.grad.cols / args.out.cols;
  dispatch_float(args.dtype, [&]<class T>() {
    parallel_each(csr.num_dst, 4 * args.grad.cols, [=](std::int64_t dst) {
      if (csr.degree(dst) == 0) return;
      for (std::int64_t edge = csr.offsets[dst]; edge < csr.offsets[dst + 1]; ++edge) {
        std::fill_n(args.out.row<T>(number[edge]), args.out.cols, 0);
      }
      const std::int32_t* const winner = args.winner.row<std::int32_t>(dst);
      const T* const grad = args.grad.row<T>(dst);
      for (std::int64_t head = 0, j = 0; head < args.out.cols; ++head) {
        for (; j < (head + 1) * head_cols; ++j) {
          const std::int64_t edge = csr.offsets[dst] + winner[j];
          const T factor = args.factor.cols > 0 ? args.factor.row<T>(csr.src[edge])[j] : 1;
          args.out.row<T>(number[edge])[head] += factor * grad[j];
        }
      }
    });
  });
}

}  // namespace nearhop::cpu
