// Two passes, forward and backward: one finds a few numbers for each row and column, and the other
// writes the edges. A slot is a column.
#include <nearhop/ops/edges/heads_gpu.h>
#include <nearhop/ops/softmax/kernels.h>
#include <nearhop/ops/softmax/normalizer.h>

namespace nearhop::gpu {
namespace {

// A lane's column of a matrix that has a row for each edge.
template <class T>
class Column {
 public:
  __device__ __forceinline__ Column(StoredRows<T> rows, Format<std::remove_const_t<T>> format,
                                    const Share& share)
      : rows_(rows.in_format(format).from_column(share.slot)) {}

  __device__ __forceinline__ auto read(const Edge& edge) const {
    return load_raw<1>(rows_[edge.number]);
  }
  __device__ __forceinline__ void write(const Edge& edge, T value) const {
    store(rows_[edge.number], value);
  }

 private:
  StoredRows<T> rows_;
};

template <class T>
struct SurveyScores {
  __device__ __forceinline__ SoftmaxSum<T, 1> operator()(const Share& share) const {
    SoftmaxSum<T, 1> state;
    scores.format().template specialize<1>([&](Format<T> format) {
      const Column<const T> own(scores, format, share);
      share.each_batch([&](const Batch& batch) {
        state.add(widened_batch<T>([&](int i) { return own.read(batch.edges[i]); }), batch.count,
                  [](int /*i*/) { return Pack<T, 1>{}; });
      });
    });
    return state;
  }
  StoredRows<const T> scores;
};

template <class T>
struct WriteWeights {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const Normalizer<T> normalizer = rows.of(share).normalizer;
    const T inverse = normalizer.inverse_total();
    scores.format().template specialize<1>([&](Format<T> format) {
      const Column<const T> own_scores(scores, format, share);
      const Column<T> own_out(out, format, share);
      share.each([&](const Edge& edge) { return own_scores.read(edge); },
                 [&](const Edge& edge, const Raw<T, 1>& score) {
                   own_out.write(edge, normalizer.unscaled(score.widened()[0]) * inverse);
                 });
    });
  }
  KeepStates<SoftmaxSum<T, 1>> rows;
  StoredRows<const T> scores;
  StoredRows<T> out;
};

template <class T>
struct WeightAndGrad {
  struct Both {
    Raw<T, 1> weight;
    Raw<T, 1> grad;
  };

  // Calls use(edge, its weight, that weight's gradient, their format).
  template <class Use>
  __device__ __forceinline__ void each(const Share& share, const Use& use) const {
    weights.format().template specialize<1>([&](Format<T> format) {
      const Column<const T> own_weights(weights, format, share);
      const Column<const T> own_grad(grad, format, share);
      share.each(
          [&](const Edge& edge) { return Both{own_weights.read(edge), own_grad.read(edge)}; },
          [&](const Edge& edge, const Both& both) {
            use(edge, both.weight.widened()[0], both.grad.widened()[0], format);
          });
    });
  }

  StoredRows<const T> weights;
  StoredRows<const T> grad;
};

template <class T>
struct SurveyGrad {
  __device__ __forceinline__ T operator()(const Share& share) const {
    T dot = 0;
    edges.each(share, [&](const Edge& /*edge*/, T weight, T grad, Format<T> /*format*/) {
      dot = std::fma(weight, grad, dot);
    });
    return dot;
  }
  WeightAndGrad<T> edges;
};

template <class T>
struct WriteGrad {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const T dot = rows.of(share);
    edges.each(share, [&](const Edge& edge, T weight, T grad, Format<T> format) {
      Column<T>(out, format, share).write(edge, weight * (grad - dot));
    });
  }
  KeepStates<T> rows;
  WeightAndGrad<T> edges;
  StoredRows<T> out;
};

}  // namespace

void edge_softmax(const Context& context, const EdgeSoftmaxArgs& args) {
  const std::int64_t cols = args.out.cols;
  const Walk walk(context, *args.graph, {.slots = cols});
  dispatch_float(accumulator_of(args.dtype), [&]<class T>() {
    const auto states = context.scratch<SoftmaxSum<T, 1>>(args.graph->num_dst() * cols);
    const KeepStates<SoftmaxSum<T, 1>> rows{states.data(), cols};
    walk.reduce(SurveyScores<T>{args.scores}, rows);
    walk.each(WriteWeights<T>{rows, args.scores, args.out});
  });
}

void edge_softmax_grad(const Context& context, const EdgeSoftmaxGradArgs& args) {
  const std::int64_t cols = args.grad.cols;
  const Walk walk(context, *args.graph, {.slots = cols});
  dispatch_float(accumulator_of(args.dtype), [&]<class T>() {
    const auto dots = context.scratch<T>(args.graph->num_dst() * cols);
    const KeepStates<T> rows{dots.data(), cols};
    const WeightAndGrad<T> edges{args.weights, args.grad};
    walk.reduce(SurveyGrad<T>{edges}, rows);
    walk.each(WriteGrad<T>{rows, edges, args.grad_scores});
  });
}

}  // namespace nearhop::gpu
