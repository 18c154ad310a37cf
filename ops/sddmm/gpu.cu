#include <nearhop/ops/edges/heads_gpu.h>
#include <nearhop/ops/rows/arithmetic.h>
#include <nearhop/ops/sddmm/kernels.h>

namespace nearhop::gpu {
namespace {

template <class T, int N>
struct EdgeDots {
  static constexpr int kLeastBlocks = N > 1 ? 4 : 0;

  __device__ __forceinline__ void operator()(const Share& share) const {
    const HeadLanes<T, N> lanes(group_bits);
    const int head = share.slot >> group_bits;
    x_src.format().template specialize<N>([&](Format<T> format) {
      const StoredPointer<const T> own = x_dst.in_format(format)[share.dst];
      const auto at_dst = [&](int col) { return load_raw<N>(own + col); };
      const auto at_edge = [&](const Edge& edge, int col) {
        return load_raw<N>(x_src.in_format(format).from_column(col)[edge.src]);
      };
      const auto write = [&](const Edge& edge, T dot) { store(out[edge.number] + head, dot); };
      share.each_batch([&](const Batch& batch) {
        lanes.hand_out(batch, write, lanes.dots(batch, head, width, at_dst, at_edge));
      });
    });
  }

  StoredRows<const T> x_src;
  StoredRows<const T> x_dst;
  StoredRows<T> out;
  int width;
  int group_bits;
};

template <class T, int N>
struct CombineEnds {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const int col = share.slot * N;
    const Pack<T, N> at_dst = load_raw_if_any<N>(x_dst, share.dst, col).widened();
    const auto read = [&](const Edge& edge) { return load_raw_if_any<N>(x_src, edge.src, col); };
    share.each(read, [&](const Edge& edge, const Raw<T, N>& at_src) {
      const Pack<T, N> first = x_src.exists() ? at_src.widened() : at_dst;
      store(out[edge.number] + col, combined(op, first, at_dst));
    });
  }

  StoredRows<const T> x_src;
  StoredRows<const T> x_dst;
  StoredRows<T> out;
  Combine op;
};

}  // namespace

void sddmm(const Context& context, const SddmmArgs& args) {
  if (args.out.cols == 0) return;
  const Rows& x_src = args.x_src;
  const Rows& x_dst = args.x_dst;
  const std::int64_t row_bytes = x_src.cols * static_cast<std::int64_t>(size_of(args.dtype));
  if (args.op == EdgeOp::kDot) {
    const auto width = static_cast<int>(x_src.cols / args.out.cols);
    const auto run = [&]<class T, int N>() {
      const int bits = dot_group_bits(width, N, x_src.dtype);
      Walk(context, *args.graph,
           {.slots = args.out.cols << bits, .row_bytes = row_bytes, .has_groups = bits > 0})
          .each(EdgeDots<T, N>{x_src, x_dst, args.out, width, bits});
    };
    return dispatch_stored<kHalvesPerPack>(x_src.dtype, width, run, x_src, x_dst);
  }
  const auto run = [&]<class T, int N>() {
    Walk(context, *args.graph, {.slots = args.out.cols / N, .row_bytes = row_bytes})
        .each(CombineEnds<T, N>{x_src, x_dst, args.out, combine_for(args.op)});
  };
  dispatch_stored(args.dtype, args.out.cols, run, x_src, x_dst, args.out);
}

}  // namespace nearhop::gpu
