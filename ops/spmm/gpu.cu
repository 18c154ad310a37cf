// A lane keeps one pack of an output row in registers, and adds the same pack of each source's row.
// Lanes of a row read the same index, which is one transaction, and need not talk to each other.
#include <nearhop/graph/gpu/walk.h>
#include <nearhop/ops/quantize/kernels.h>
#include <nearhop/ops/rows/arithmetic.h>
#include <nearhop/ops/spmm/reducers_gpu.h>

namespace nearhop::gpu {
namespace {

// x, times one weight per edge or head if there are any: the hot case.
template <class T, int N>
struct ScaledRows {
  struct Term {
    __device__ __forceinline__ Pack<T, N> value() const { return x.widened() * weight; }
    __device__ __forceinline__ Pack<T, N> added_to(const Pack<T, N>& total, bool counts) const {
      if (x.size() == sizeof(T)) return counts ? add_scaled(total, x.widened(), weight) : total;
      return add_scaled(total, x.kept_if(counts).widened(), counts ? weight : 0);
    }
    Raw<T, N, kDownToInt8> x;
    T weight;
  };

  template <class Use>
  __device__ __forceinline__ void each(const Share& share, const Use& use) const {
    const RowPointer<const T> own_weight = weight.from_column(heads.column_for(share.slot * N));
    x.format().template specialize<N>([&](auto format) {
      const auto own_x = x.in_format(format).from_column(share.slot * N);
      if (!weight.exists()) {
        return share.each_place(
            [&](const Edge& edge) { return Term{load_raw<N>(own_x[edge.src]), 1}; }, use);
      }
      const auto read = [&](const Edge& edge) {
        return Term{load_raw<N>(own_x[edge.src]), *own_weight[edge.number]};
      };
      share.each_place(read, use);
    });
  }

  StoredRows<const T, kDownToInt8> x;
  RowPointer<const T> weight;
  Broadcast heads;
};

template <class T, int N>
struct AnyMessages {
  struct Term {
    __device__ __forceinline__ Pack<T, N> value() const {
      return combined(op, weight.widened(), x.widened());
    }
    __device__ __forceinline__ Pack<T, N> added_to(const Pack<T, N>& total, bool counts) const {
      return counts ? total + value() : total;
    }
    Raw<T, N> x;
    RawBroadcast<T, N> weight;
    Combine op;
  };

  template <class Use>
  __device__ __forceinline__ void each(const Share& share, const Use& use) const {
    const int col = share.slot * N;
    const auto own_weight = weight.from_column(heads.column_for(col));
    const auto read = [&](const Edge& edge) {
      return Term{load_raw_if_any<N>(x, edge.src, col), heads.read<N>(own_weight[edge.number]), op};
    };
    share.each_place(read, use);
  }

  StoredRows<const T> x;
  StoredRows<const T> weight;
  Broadcast heads;
  Combine op;
};

template <class T, int N, class Messages>
struct SumMessages {
  static constexpr int kLeastBlocks = N > kFloatsPerPack ? 4 : 0;

  __device__ __forceinline__ Pack<T, N> operator()(const Share& share) const {
    Pack<T, N> total{};
    messages.each(share, [&](const Edge& /*edge*/, const auto& term, bool counts) {
      total = term.added_to(total, counts);
    });
    return total;
  }
  Messages messages;
};

template <class T, int N, class Messages>
struct LargestMessages {
  __device__ __forceinline__ Largest<T, N> operator()(const Share& share) const {
    const std::int64_t first_edge = offsets[share.dst];
    const Pack<T, N> factors =
        steps != nullptr ? load<N>(steps + share.slot * N) * sign : Pack<T, N>::all(sign);
    auto best = Largest<T, N>::none();
    // An edge that is repeated changes nothing.
    messages.each(share, [&](const Edge& edge, const auto& term, bool /*counts*/) {
      const auto place = static_cast<std::int32_t>(edge.position - first_edge);
      best = best + Largest<T, N>{term.value() * factors, Pack<std::int32_t, N>::all(place)};
    });
    return best;
  }
  Messages messages;
  const std::int64_t* offsets;
  const T* steps;  // optional
  T sign;
};

std::int64_t item_bytes(const Rows& x) { return static_cast<std::int64_t>(size_of(x.dtype)); }

// Where all of x would not stay in L2 but a slice of its columns would, and each source is read
// often enough to repay reading the edges again, the slices are done one after another.
std::int64_t columns_per_pass(const Context& context, const Structure& structure, const Rows& x) {
  constexpr std::int64_t kLineBytes = 128;
  constexpr std::int64_t kLeastReuse = 16;
  const std::int64_t sources = std::max<std::int64_t>(structure.num_src(), 1);
  const std::int64_t bytes_that_fit = info_of(context.device()).cache_bytes * 2 / 3 / sources;
  if (bytes_that_fit < kLineBytes || structure.num_edges() < kLeastReuse * sources) return x.cols;
  return std::min(x.cols, bytes_that_fit / kLineBytes * kLineBytes / item_bytes(x));
}

// `args.graph` is not read, so that a bare structure can be multiplied too.
struct Aggregation {
  bool sums() const { return args.reduce == Reduce::kSum || args.reduce == Reduce::kMean; }
  bool scales_rows() const {
    return args.message == Message::kMul &&
           (args.weight.cols <= 1 || args.weight.cols < args.out.cols);
  }

  MessageSpmmArgs args;
  const Structure& structure;
  EdgeNumbers numbers{};
  SpmmTuning tuning{};
  const void* steps = nullptr;  // for int8: what 1 stands for in each column
};

template <class T, int N, class Messages>
void reduce_messages(const Context& context, const Aggregation& job, const Messages& messages) {
  const MessageSpmmArgs& args = job.args;
  const std::int64_t cols = args.out.cols;
  const std::int64_t tile = std::min(
      args.x.exists()
          ? job.tuning.feature_tile.value_or(columns_per_pass(context, job.structure, args.x))
          : cols,
      cols);
  const Walk walk(context, job.structure, job.numbers,
                  {.slots = cols / N,
                   .row_bytes = args.x.exists() ? tile * item_bytes(args.x) : 0,
                   .tile = std::min(ceil_div(tile, N), WalkOptions().tile),
                   .schedule = job.tuning.schedule});
  const Finisher<T, N> finish(args.epilogue, args.out);
  const std::int64_t* const offsets = Csr(job.structure).offsets;
  const T* const steps = static_cast<const T*>(job.steps);
  if (job.sums()) {
    walk.reduce(SumMessages<T, N, Messages>{messages},
                WriteSum<T, N>{finish, offsets, args.reduce == Reduce::kMean, steps});
  } else if constexpr (N <= kFloatsPerPack) {
    const T sign = args.reduce == Reduce::kMax ? 1 : -1;
    walk.reduce(LargestMessages<T, N, Messages>{messages, offsets, steps, sign},
                WriteLargest<T, N>{finish, args.winner, sign});
  }
}

// Only the sum of scaled rows has kernels for whole packs of the narrow types.
void aggregate(const Context& context, const Aggregation& job) {
  const MessageSpmmArgs& args = job.args;
  if (args.out.cols == 0) return;
  const Broadcast heads(args.weight, args.out.cols);
  const auto run = [&]<class T, int N>() {
    if (job.scales_rows()) {
      return reduce_messages<T, N>(context, job,
                                   ScaledRows<T, N>{args.x, args.weight.matrix, heads});
    }
    if constexpr (N <= kFloatsPerPack) {
      Combine op = Combine::kCopy;
      if (args.message == Message::kMul) op = Combine::kMul;
      if (args.message == Message::kAdd) op = Combine::kAdd;
      reduce_messages<T, N>(context, job, AnyMessages<T, N>{args.x, args.weight, heads, op});
    }
  };
  if (job.sums() && job.scales_rows()) {
    return dispatch_finished<kPackBytes>(args.x.dtype, heads.run(), args.epilogue, args.out, run,
                                         args.x);
  }
  dispatch_finished(args.dtype, heads.run(), args.epilogue, args.out, run, args.x,
                    heads.packed(args.weight), Typed<void>{args.winner, DType::kInt32});
}

}  // namespace

void spmm(const Context& context, const SpmmArgs& args) {
  const auto memory = context.scratch<float>(args.scale != nullptr ? args.width : 0);
  float* const steps = memory.data();
  const float* const scale = args.scale;
  for_each(context, memory.size(),
           [=] __device__(std::int64_t col) { steps[col] = scale[col] / kQuantizedRange; });
  aggregate(context, {.args = {.dtype = args.dtype,
                               .graph = nullptr,
                               .message = Message::kMul,
                               .reduce = args.reduce,
                               .x = {args.x, args.width, args.dtype},
                               .weight = {{args.weight, 1}, 1, accumulator_of(args.dtype)},
                               .epilogue = args.epilogue,
                               .out = {args.out, args.width, args.out_dtype.value_or(args.dtype)},
                               .winner = args.winner},
                      .structure = *args.structure,
                      .tuning = args.tuning,
                      .steps = steps});
}

void message_spmm(const Context& context, const MessageSpmmArgs& args) {
  Aggregation job{args, args.graph->structure(), EdgeNumbers(*args.graph)};
  // The few weights of an edge are widened first, which spares the hot loop a copy for their type.
  const bool widens = job.scales_rows() && is_half(args.weight.dtype);
  const std::int64_t edges = args.graph->num_edges();
  const std::int64_t cols = args.weight.cols;
  const auto memory = context.scratch<float>(widens ? edges * cols : 0);
  if (widens) {
    const MutableRows wide{{memory.data(), cols}, cols, DType::kFloat32};
    parallel_combine(context, {DType::kFloat32, Combine::kCopy, edges, wide, args.weight});
    job.args.weight = wide;
  }
  aggregate(context, job);
}

}  // namespace nearhop::gpu
