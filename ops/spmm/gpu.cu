// A lane keeps one pack of an output row in registers, and adds the same pack of each source's row.
// Lanes of a row read the same index, which is one transaction, and need not talk to each other.
#include <nearhop/graph/gpu/walk.h>
#include <nearhop/ops/rows/arithmetic.h>
#include <nearhop/ops/spmm/reducers_gpu.h>

namespace nearhop::gpu {
namespace {

// x, times one weight per edge or head if there are any: the hot case.
template <class T, int N>
struct ScaledRows {
  struct Term {
    __device__ __forceinline__ Pack<T, N> value() const { return x * weight; }
    __device__ __forceinline__ Pack<T, N> added_to(const Pack<T, N>& total) const {
      return add_scaled(total, x, weight);
    }
    Pack<T, N> x;
    T weight;
  };

  template <class Use>
  __device__ __forceinline__ void each(const Share& share, const Use& use) const {
    const RowPointer<const T> own_x = x.from_column(share.slot * N);
    if (!weight.exists()) {
      return share.each([&](const Edge& edge) { return Term{load<N>(own_x[edge.src]), 1}; }, use);
    }
    const RowPointer<const T> own_weight = weight.from_column(heads.column_for(share.slot * N));
    const auto read = [&](const Edge& edge) {
      return Term{load<N>(own_x[edge.src]), *own_weight[edge.number]};
    };
    share.each(read, use);
  }

  RowPointer<const T> x;
  RowPointer<const T> weight;
  Broadcast heads;
};

template <class T, int N>
struct AnyMessages {
  struct Term {
    __device__ __forceinline__ Pack<T, N> value() const { return combined(op, weight, x); }
    __device__ __forceinline__ Pack<T, N> added_to(const Pack<T, N>& total) const {
      return total + value();
    }
    Pack<T, N> x;
    Pack<T, N> weight;
    Combine op;
  };

  template <class Use>
  __device__ __forceinline__ void each(const Share& share, const Use& use) const {
    const int col = share.slot * N;
    const RowPointer<const T> own_weight = weight.from_column(heads.column_for(col));
    const auto read = [&](const Edge& edge) {
      return Term{load_if_any<N>(x, edge.src, col), heads.load_pack<N>(own_weight[edge.number]),
                  op};
    };
    share.each(read, use);
  }

  RowPointer<const T> x;
  RowPointer<const T> weight;
  Broadcast heads;
  Combine op;
};

template <class T, int N, class Messages>
struct SumMessages {
  __device__ __forceinline__ Pack<T, N> operator()(const Share& share) const {
    Pack<T, N> total{};
    messages.each(share,
                  [&](const Edge& /*edge*/, const auto& term) { total = term.added_to(total); });
    return total;
  }
  Messages messages;
};

template <class T, int N, class Messages>
struct LargestMessages {
  __device__ __forceinline__ Largest<T, N> operator()(const Share& share) const {
    const std::int64_t first_edge = offsets[share.dst];
    auto best = Largest<T, N>::none();
    messages.each(share, [&](const Edge& edge, const auto& term) {
      const auto place = static_cast<std::int32_t>(edge.position - first_edge);
      best = best + Largest<T, N>{term.value() * sign, Pack<std::int32_t, N>::all(place)};
    });
    return best;
  }
  Messages messages;
  const std::int64_t* offsets;
  T sign;
};

// Where all of x would not stay in L2 but a slice of its columns would, and each source is read
// often enough to repay reading the edges again, the slices are done one after another.
std::int64_t columns_per_pass(const Context& context, const Structure& structure, const Rows& x,
                              std::int64_t item_bytes) {
  constexpr std::int64_t kLineBytes = 128;
  constexpr std::int64_t kLeastReuse = 16;
  const std::int64_t sources = std::max<std::int64_t>(structure.num_src(), 1);
  const std::int64_t bytes_that_fit = info_of(context.device()).cache_bytes * 2 / 3 / sources;
  if (bytes_that_fit < kLineBytes || structure.num_edges() < kLeastReuse * sources) return x.cols;
  return std::min(x.cols, bytes_that_fit / kLineBytes * kLineBytes / item_bytes);
}

// `args.graph` is not read, so that a bare structure can be multiplied too.
template <class T, int N>
void aggregate(const Context& context, const Structure& structure, EdgeNumbers numbers,
               const MessageSpmmArgs& args, const SpmmTuning& tuning) {
  const std::int64_t cols = args.out.cols;
  const std::int64_t tile = std::min(
      args.x.exists()
          ? tuning.feature_tile.value_or(columns_per_pass(context, structure, args.x, sizeof(T)))
          : cols,
      cols);
  const Walk walk(context, structure, numbers,
                  {.slots = cols / N,
                   .row_bytes = args.x.exists() ? tile * std::int64_t{sizeof(T)} : 0,
                   .tile = std::min(ceil_div(tile, N), WalkOptions().tile),
                   .schedule = tuning.schedule});
  const Finisher<T, N> finish(args.epilogue, args.out.matrix, cols);
  const std::int64_t* const offsets = Csr(structure).offsets;
  const auto reduce = [&]<class Messages>(const Messages& messages) {
    if (args.reduce == Reduce::kSum || args.reduce == Reduce::kMean) {
      walk.reduce(SumMessages<T, N, Messages>{messages},
                  WriteSum<T, N>{finish, args.reduce == Reduce::kMean ? offsets : nullptr});
    } else {
      const T sign = args.reduce == Reduce::kMax ? 1 : -1;
      walk.reduce(LargestMessages<T, N, Messages>{messages, offsets, sign},
                  WriteLargest<T, N>{finish, args.winner, sign});
    }
  };
  const Broadcast heads(args.weight, cols);
  if (args.message == Message::kMul && (N == 1 || !heads.is_full())) {
    return reduce(ScaledRows<T, N>{args.x.matrix, args.weight.matrix, heads});
  }
  Combine op = Combine::kCopy;
  if (args.message == Message::kMul) op = Combine::kMul;
  if (args.message == Message::kAdd) op = Combine::kAdd;
  reduce(AnyMessages<T, N>{args.x.matrix, args.weight.matrix, heads, op});
}

void dispatch(const Context& context, const Structure& structure, EdgeNumbers numbers,
              const MessageSpmmArgs& args, const SpmmTuning& tuning) {
  if (args.out.cols == 0) return;
  const Broadcast heads(args.weight, args.out.cols);
  const auto run = [&]<class T, int N>() {
    aggregate<T, N>(context, structure, numbers, args, tuning);
  };
  dispatch_packs(args.dtype, heads.run(), args.epilogue, run, args.x.matrix,
                 heads.packed(args.weight), args.out.matrix, args.winner);
}

}  // namespace

void spmm(const Context& context, const SpmmArgs& args) {
  dispatch(context, *args.structure, {},
           {.dtype = args.dtype,
            .graph = nullptr,
            .message = Message::kMul,
            .reduce = args.reduce,
            .x = {args.x, args.width, args.dtype},
            .weight = {{args.weight, 1}, 1, args.dtype},
            .epilogue = args.epilogue,
            .out = {args.out, args.width, args.dtype},
            .winner = args.winner},
           args.tuning);
}

void message_spmm(const Context& context, const MessageSpmmArgs& args) {
  dispatch(context, args.graph->structure(), EdgeNumbers(*args.graph), args, {});
}

}  // namespace nearhop::gpu
