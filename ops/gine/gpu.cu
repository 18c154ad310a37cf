#include <nearhop/graph/gpu/walk.h>
#include <nearhop/ops/gine/kernels.h>
#include <nearhop/ops/rows/arithmetic.h>
#include <nearhop/ops/spmm/reducers_gpu.h>

namespace nearhop::gpu {
namespace {

template <class T, int N>
struct Messages {
  explicit Messages(const GineMessages& of) : x(of.x), edge(of.edge) {}

  // Calls use(edge, x[src] + its features).
  template <class Use>
  __device__ __forceinline__ void each_sum(const Share& share, const Use& use) const {
    const int col = share.slot * N;
    const auto read = [&](const Edge& at) {
      return RawSum<T, N>{load_raw<N>(x[at.src] + col), load_raw<N>(edge[at.number] + col), true};
    };
    share.each(read, [&](const Edge& at, const RawSum<T, N>& sum) { use(at, sum.widened()); });
  }

  StoredRows<const T> x;
  StoredRows<const T> edge;
};

template <class T, int N>
struct SumRectified {
  __device__ __forceinline__ Pack<T, N> operator()(const Share& share) const {
    Pack<T, N> total{};
    messages.each_sum(share, [&](const Edge& /*edge*/, const Pack<T, N>& sum) {
      total = total + activate(Activation::kRelu, sum);
    });
    return total;
  }
  Messages<T, N> messages;
};

template <class T, int N>
struct GateGrad {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const int col = share.slot * N;
    const Pack<T, N> at_dst = load<N>(grad[share.dst] + col);
    messages.each_sum(share, [&](const Edge& edge, const Pack<T, N>& sum) {
      store(grad_edge[edge.number] + col,
            Pack<T, N>::of([&](int i) { return sum[i] > 0 ? at_dst[i] : 0; }));
    });
  }
  Messages<T, N> messages;
  StoredRows<const T> grad;
  StoredRows<T> grad_edge;
};

template <int N>
Walk walk_of(const Context& context, const GineMessages& messages) {
  const std::int64_t cols = messages.x.cols;
  const std::int64_t row_bytes = cols * static_cast<std::int64_t>(size_of(messages.dtype));
  return {context, *messages.graph, {.slots = cols / N, .row_bytes = row_bytes}};
}

}  // namespace

void gine(const Context& context, const GineArgs& args) {
  const GineMessages& of = args.messages;
  if (args.out.cols == 0) return;
  const auto run = [&]<class T, int N>() {
    walk_of<N>(context, of)
        .reduce(SumRectified<T, N>{Messages<T, N>(of)}, WriteSum<T, N>{{args.epilogue, args.out}});
  };
  dispatch_finished(of.dtype, args.out.cols, args.epilogue, args.out, run, of.x, of.edge);
}

void gine_grad(const Context& context, const GineGradArgs& args) {
  const GineMessages& of = args.messages;
  if (args.grad.cols == 0) return;
  const auto run = [&]<class T, int N>() {
    walk_of<N>(context, of).each(GateGrad<T, N>{Messages<T, N>(of), args.grad, args.grad_edge});
  };
  dispatch_stored(of.dtype, args.grad.cols, run, of.x, of.edge, args.grad, args.grad_edge);
}

}  // namespace nearhop::gpu
