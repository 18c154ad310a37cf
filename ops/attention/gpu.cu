// One pass over the edges, with an online softmax. A lane group takes a head: it finds the scores
// of a batch together, and each lane then adds one pack of the values.
//
// A head with more packs than a group has lanes takes several groups. Two each find the scores for
// themselves. For more, a first pass finds the scores once, and keeps them.
#include <nearhop/ops/attention/scores_gpu.h>
#include <nearhop/ops/softmax/normalizer.h>

namespace nearhop::gpu {
namespace {

// A head has this many slots, of which the first few each stand for a pack of its values.
struct HeadSlots {
  __device__ __forceinline__ int head(int slot) const {
    return static_cast<unsigned>(slot) / per_head;
  }
  __device__ __forceinline__ int pack(int slot) const {
    return static_cast<unsigned>(slot) % per_head;
  }
  unsigned per_head;
};

template <class T, int N, Form kForm>
struct Attend {
  static constexpr int kLeastBlocks =
      std::is_same_v<T, float> ? 2 + int{kForm == Form::kGat || N == 1} : 0;

  __device__ __forceinline__ SoftmaxSum<T, N> operator()(const Share& share) const {
    const HeadLanes<T, N> lanes(in.score() == Score::kGat ? 0 : group_bits);
    const int head = slots.head(share.slot);
    const int pack = slots.pack(share.slot);
    const bool has_values = pack * N < in.value_width;
    const int col = head * in.value_width + pack * N;
    SoftmaxSum<T, N> state;
    share.each_batch([&](const Batch& batch) {
      RawSum<T, N> values[kBatchEdges];
#pragma unroll
      for (int i = 0; i < kBatchEdges; ++i) values[i] = in.value(batch.edges[i], col, has_values);
      const PerEdge<T> scores =
          kForm == Form::kAny && given_scores.exists()
              ? PerEdge<T>::of([&](int i) { return given_scores[batch.edges[i].number][head]; })
              : in.scores(lanes, batch, share.dst, head);
      const PerEdge<T> kept =
          in.mask.drops() ? PerEdge<T>::of([&](int i) { return in.kept(batch.edges[i], head); })
                          : PerEdge<T>{};
      state.add(scores, batch.count, [&](int i) {
        const Pack<T, N> value = values[i].widened();
        return in.mask.drops() ? value * kept[i] : value;
      });
      if (!kept_scores.exists() || pack >= lanes.group.size()) return;
      lanes.hand_out(
          batch, [&](const Edge& edge, T score) { kept_scores[edge.number][head] = score; },
          scores);
    });
    return state;
  }

  Attending<T, N, kForm> in;
  int group_bits;
  HeadSlots slots;
  RowPointer<const T> given_scores;  // optional
  RowPointer<T> kept_scores;         // optional
};

template <class T, int N>
struct WriteAttended {
  using State = SoftmaxSum<T, N>;

  __device__ __forceinline__ void operator()(std::int64_t dst, int slot, const State& state) const {
    const int head = slots.head(slot);
    const int pack = slots.pack(slot);
    if (pack * N < width) finish(dst, head * width + pack * N, state.mean());
    if (pack == 0 && normalizers != nullptr) normalizers[dst * heads + head] = state.normalizer;
  }

  Finisher<T, N> finish;
  HeadSlots slots;
  int heads;
  int width;
  Normalizer<T>* normalizers;  // optional
};

// In place, if the weights have the type of the scores. A slot is a head.
template <class T>
struct ScoresToWeights {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const Normalizer<T> normalizer = normalizers[share.dst * heads + share.slot];
    const T inverse = normalizer.inverse_total();
    share.each([&](const Edge& edge) { return scores[edge.number][share.slot]; },
               [&](const Edge& edge, T score) {
                 store(weights[edge.number] + share.slot,
                       normalizer.unscaled(score) * inverse *
                           mask.factor(edge.position, heads, share.slot));
               });
  }

  const Normalizer<T>* normalizers;
  std::int64_t heads;
  DropoutMask<T> mask;
  RowPointer<const T> scores;
  StoredRows<T> weights;
};

// What a pass reads and writes besides the operands and the result. All are optional.
template <class T>
struct Extras {
  MatrixRef given_scores{};
  MutableMatrixRef kept_scores{};
  Normalizer<T>* normalizers = nullptr;
};

template <class T, int N, Form kForm>
void run_pass(const Context& context, const Graph& graph, const AttentionArgs& args,
              const Attending<T, N, kForm>& in, const Extras<T>& extras) {
  const bool lanes_score_alone = in.score() == Score::kGat || extras.given_scores.data != nullptr;
  const int lanes = lanes_score_alone ? 1 : lanes_for(std::max(in.key_width, in.value_width) / N);
  const HeadSlots slots{static_cast<unsigned>(round_up(std::max(in.value_width / N, 1), lanes))};
  Walk(context, graph,
       {.slots = std::int64_t{in.heads} * slots.per_head,
        .row_bytes = gathered_bytes(args.in),
        .has_groups = lanes > 1})
      .reduce(
          Attend<T, N, kForm>{in, bits_for(lanes), slots, extras.given_scores, extras.kept_scores},
          WriteAttended<T, N>{
              {args.epilogue, args.out}, slots, in.heads, in.value_width, extras.normalizers});
}

bool takes_two_passes(const AttentionInputs& in, int pack) {
  return in.settings.score != Score::kGat &&
         in.operands.v.cols / in.settings.heads > 2 * kMaxGroupLanes * pack;
}

template <class T, int N>
void attend(const Context& context, const AttentionArgs& args) {
  const Attending<T, N> in(args.in);
  // Reading each edge's number is wasted unless something is in the caller's order.
  const bool needs_numbers = in.has_edge() || args.weights.exists();
  const Graph graph = needs_numbers ? *args.in.graph : args.in.graph->sorted();
  const auto normalizers =
      context.scratch<Normalizer<T>>(args.weights.exists() ? graph.num_dst() * in.heads : 0);

  const bool scores_first = takes_two_passes(args.in, N);
  const bool needs_room = args.weights.exists() ? is_half(args.weights.dtype) : scores_first;
  const auto memory = context.scratch<T>(needs_room ? graph.num_edges() * in.heads : 0);
  const MutableMatrixRef scores =
      needs_room ? MutableMatrixRef{memory.data(), in.heads} : args.weights.matrix;

  if (!scores_first) {
    dispatch_form<T, N>(args.in, [&](const auto& lean) {
      run_pass(context, graph, args, lean,
               {.kept_scores = scores, .normalizers = normalizers.data()});
    });
  } else if constexpr (N <= kFloatsPerPack) {
    Attending<T, N> without_values = in;
    without_values.value_width = 0;
    run_pass(context, graph, args, without_values, {.kept_scores = scores});
    run_pass(context, graph, args, in,
             {.given_scores = {scores.data, scores.ld}, .normalizers = normalizers.data()});
  }

  if (!args.weights.exists()) return;
  const DropoutMask<T> mask =
      args.in.settings.weights_before_dropout ? DropoutMask<T>(0, nullptr) : in.mask;
  Walk(context, graph, {.slots = in.heads})
      .each(ScoresToWeights<T>{normalizers.data(), in.heads, mask, scores, args.weights});
}

}  // namespace

void attention(const Context& context, const AttentionArgs& args) {
  if (args.in.settings.heads == 0) return;
  const auto run = [&]<class T, int N>() { attend<T, N>(context, args); };
  const Typed<const void> addend = addend_of(args.epilogue, args.out);
  const Typed<const void> bias = bias_of(args.epilogue, args.out);
  if (takes_two_passes(args.in, kHalvesPerPack)) {
    return dispatch_attention(args.in, run, args.out, addend, bias);
  }
  dispatch_attention<kHalvesPerPack>(args.in, run, args.out, addend, bias);
}

}  // namespace nearhop::gpu
