// One pass over the edges finds the scores again, and the gradients of the weights. A light one
// then turns those, in place, into the weights and the gradients of the scores.
#include <nearhop/ops/attention/pairs_gpu.h>
#include <nearhop/ops/softmax/normalizer.h>

namespace nearhop::gpu {
namespace {

// A lane group takes a head.
template <class T, int N, Form kForm>
struct GradOfWeights {
  static constexpr int kLeastBlocks =
      kForm == Form::kAny ? 0 : 3 - int{kForm == Form::kGat && N == kHalvesPerPack};

  __device__ __forceinline__ SoftmaxSum<T, 1> operator()(const Share& share) const {
    const HeadLanes<T, N> lanes(group_bits);
    const int head = share.slot >> group_bits;
    const StoredPointer<const T> at_dst = grad[share.dst];
    SoftmaxSum<T, 1> state;
    share.each_batch([&](const Batch& batch) {
      const PerEdge<T> scores = in.scores(lanes, batch, share.dst, head);
      PerEdge<T> grads = lanes.dots(
          batch, head, in.value_width, [&](int col) { return load_raw_wide<N>(at_dst + col); },
          [&](const Edge& edge, int col) { return in.value(edge, col); });
      if (in.mask.drops() || grad_weights.exists()) {
        grads = PerEdge<T>::of([&](int i) {
          const T given =
              load_raw_if_any<1>(grad_weights, batch.edges[i].number, head).widened()[0];
          const T kept = in.kept(batch.edges[i], head);
          return is_given_before_dropout ? grads[i] * kept + given : (grads[i] + given) * kept;
        });
      }
      state.add(scores, batch.count, [&](int i) { return Pack<T, 1>{grads[i]}; });
      const auto write = [&](const Edge& edge, T score, T of_weight) {
        first[edge.position][head] = score;
        second[edge.position][head] = of_weight;
      };
      lanes.hand_out(batch, write, scores, grads);
    });
    return state;
  }

  Attending<T, N, kForm> in;
  int group_bits;
  StoredRows<const T> grad;
  StoredRows<const T> grad_weights;
  bool is_given_before_dropout;
  RowPointer<T> first;
  RowPointer<T> second;
};

// A slot is a head.
template <class T>
struct GradOfScores {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const int head = share.slot;
    const SoftmaxSum<T, 1> row = rows.of(share);
    const T inverse = row.normalizer.inverse_total();
    const T mean_grad = row.mean()[0];
    const auto read = [&](const Edge& edge) {
      return Pack<T, 2>{first[edge.position][head], second[edge.position][head]};
    };
    share.each(read, [&](const Edge& edge, Pack<T, 2> both) {
      const T weight = row.normalizer.unscaled(both[0]) * inverse;
      T grad = weight * (both[1] - mean_grad);
      if (in.score() == Score::kDot) grad *= in.scale;
      if (in.score() == Score::kGat) grad *= in.slope_at(both[0]);
      first[edge.position][head] = weight * in.kept(edge, head);
      second[edge.position][head] = grad;
      if (gat_edge.exists()) store(gat_edge[edge.number] + head, grad);
    });
  }

  Attending<T, 1> in;
  KeepStates<SoftmaxSum<T, 1>> rows;
  RowPointer<T> first;
  RowPointer<T> second;
  StoredRows<T> gat_edge;  // optional
};

template <class T, int N, Form kForm>
void find_typed(const Context& context, const AttentionGradArgs& args, const EdgePairs& pairs,
                const Attending<T, N, kForm>& in) {
  // Reading each edge's number is wasted unless something is in the caller's order.
  const bool needs_numbers = in.has_edge() || args.grad_weights.exists();
  const Graph graph = needs_numbers ? *args.in.graph : args.in.graph->sorted();
  const int bits = dot_group_bits(std::max(in.key_width, in.value_width), N, args.in.dtype);
  const auto states = context.scratch<SoftmaxSum<T, 1>>(graph.num_dst() * in.heads);
  const KeepStates<SoftmaxSum<T, 1>> rows{states.data(), in.heads, bits};
  Walk(context, graph,
       {.slots = std::int64_t{in.heads} << bits,
        .row_bytes = gathered_bytes(args.in),
        .has_groups = bits > 0})
      .reduce(GradOfWeights<T, N, kForm>{in, bits, args.grad, args.grad_weights,
                                         args.in.settings.weights_before_dropout,
                                         pairs.weights.matrix, pairs.grads.matrix},
              rows);
  Walk(context, graph, {.slots = in.heads})
      .each(GradOfScores<T>{Attending<T, 1>(args.in), rows, pairs.weights.matrix,
                            pairs.grads.matrix,
                            in.score() == Score::kGat ? args.grads.edge : MutableRows{}});
}

}  // namespace

void find_pairs(const Context& context, const AttentionGradArgs& args, const EdgePairs& pairs) {
  const auto run = [&]<class T, int N>() {
    dispatch_form<T, N>(args.in, [&](const auto& in) { find_typed(context, args, pairs, in); });
  };
  dispatch_attention<kHalvesPerPack>(args.in, run, args.grad);
}

}  // namespace nearhop::gpu
