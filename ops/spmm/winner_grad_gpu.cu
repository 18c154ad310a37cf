// Scattering each gradient along its winning edge would need float atomics. So every edge asks
// instead whether it won, which reads the winners as the forward pass read x.
#include <nearhop/graph/gpu/walk.h>
#include <nearhop/ops/rows/arithmetic.h>
#include <nearhop/ops/spmm/reducers_gpu.h>

namespace nearhop::gpu {
namespace {

// On the transposed graph: its sources are the destinations, and its edges' numbers are positions.
template <class T, int N>
struct GatherWins {
  struct Result {
    Pack<std::int32_t, N> winner;
    std::int64_t first_edge;
  };

  __device__ __forceinline__ Pack<T, N> operator()(const Share& share) const {
    const int col = share.slot * N;
    const std::int64_t head = heads.column_for(col);
    Pack<T, N> total{};
    const auto read = [&](const Edge& edge) {
      return Result{load<N>(winner[edge.src] + col), offsets[edge.src]};
    };
    share.each(read, [&](const Edge& edge, const Result& result) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (result.winner[i] != edge.number - result.first_edge) continue;
        const T factor =
            weight.exists() ? weight[numbers[edge.number]][head + (heads.is_full() ? i : 0)] : 1;
        total[i] = std::fma(factor, grad[edge.src][col + i], total[i]);
      }
    });
    return total;
  }

  RowPointer<const T> grad;
  RowPointer<const std::int32_t> winner;
  const std::int64_t* offsets;
  RowPointer<const T> weight;
  Broadcast heads;
  EdgeNumbers numbers;
};

// A slot is a head.
template <class T>
struct GradOfWeights {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const std::int64_t first_edge = offsets[share.dst];
    share.each_batch([&](const Batch& batch) {
      Pack<T, kBatchEdges> totals{};
      for (std::int64_t col = share.slot * width; col < (share.slot + 1) * width; ++col) {
        const std::int64_t won = first_edge + winner.row<std::int32_t>(share.dst)[col];
#pragma unroll
        for (int i = 0; i < kBatchEdges; ++i) {
          if (batch.edges[i].position != won) continue;
          const T factor = x.data != nullptr ? x.row<T>(batch.edges[i].src)[col] : 1;
          totals[i] = std::fma(factor, grad.row<T>(share.dst)[col], totals[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < kBatchEdges; ++i) {
        if (i < batch.count) out.row<T>(batch.edges[i].number)[share.slot] = totals[i];
      }
    });
  }

  MatrixRef grad;
  MatrixRef winner;
  const std::int64_t* offsets;
  MatrixRef x;
  std::int64_t width;
  MutableMatrixRef out;
};

}  // namespace

void winner_grad_of_x(const Context& context, const WinnerGradArgs& args) {
  const std::int64_t cols = args.grad.cols;
  if (cols == 0) return;
  const Graph& graph = *args.graph;
  const Graph reversed = graph.sorted().unweighted().transposed();
  const Broadcast heads(args.factor, cols);
  const auto run = [&]<class T, int N>() {
    Walk(context, reversed,
         {.slots = cols / N, .row_bytes = cols * std::int64_t{sizeof(std::int32_t)}})
        .reduce(GatherWins<T, N>{args.grad.matrix, args.winner, Csr(graph.structure()).offsets,
                                 args.factor.matrix, heads, EdgeNumbers(graph)},
                WritePlainSum<T, N>{args.out});
  };
  dispatch_packs(args.dtype, heads.run(), run, args.winner, args.out.matrix);
}

void winner_grad_of_weight(const Context& context, const WinnerGradArgs& args) {
  if (args.grad.cols == 0) return;
  dispatch_float(args.dtype, [&]<class T>() {
    Walk(context, *args.graph, {.slots = args.out.cols})
        .each(GradOfWeights<T>{args.grad.matrix, args.winner, Csr(args.graph->structure()).offsets,
                               args.factor.matrix, args.grad.cols / args.out.cols,
                               args.out.matrix});
  });
}

}  // namespace nearhop::gpu
