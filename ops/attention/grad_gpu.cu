// Given each edge's weight and the gradient of its score, all that is left of the backward pass is
// sums over edges: at the destinations, or over the transposed graph at the sources. Most are
// SpMMs.
#include <nearhop/ops/attention/pairs_gpu.h>
#include <nearhop/ops/spmm/reducers_gpu.h>

namespace nearhop::gpu {
namespace {

enum class Operand : std::uint8_t { kQ, kK, kEdge, kAtt };

// Each edge's term in the gradient of an operand, where that is no plain product: for GATv2, and
// for dot products with edge features. A slot is a pack. For k, the graph is the transposed one.
template <class T, int N>
struct Terms {
  using Values = Pack<T, N>;

  struct Loaded {
    RawSum<T, N> far;  // the other end's operand, and the edge's features
    T grad;
  };

  template <class Use>
  __device__ __forceinline__ void each(const Share& share, const Use& use) const {
    const bool is_reversed = of == Operand::kK;
    const int col = share.slot * N;
    const int head = col / in.key_width;
    const Values near = load<N>((is_reversed ? in.k : in.q)[share.dst] + col);
    const Values att = in.att != nullptr ? load<N>(in.att + col) : Values{};
    const auto read = [&](Edge edge) {
      if (is_reversed) edge = {edge.number, in.has_edge() ? numbers[edge.number] : 0, edge.src};
      return Loaded{in.template with_edge<N>(is_reversed ? in.q : in.k, edge, col),
                    grads[edge.position][head]};
    };
    share.each(read, [&](const Edge& edge, const Loaded& loaded) {
      const Values far = loaded.far.widened();
      Values term = of == Operand::kQ ? far : near;
      if (in.score() == Score::kGatv2) {
        const Values sum = far + near;
        term = of == Operand::kAtt ? in.activated(sum)
                                   : att * Values::of([&](int i) { return in.slope_at(sum[i]); });
      }
      use(edge, head, term * loaded.grad);
    });
  }

  Attending<T, N> in;
  RowPointer<const T> grads;
  EdgeNumbers numbers;
  Operand of;
};

template <class T, int N>
struct SumTerms {
  __device__ __forceinline__ Pack<T, N> operator()(const Share& share) const {
    Pack<T, N> total{};
    terms.each(share, [&](const Edge& /*edge*/, int /*head*/, const Pack<T, N>& term) {
      total = total + term;
    });
    return total;
  }
  Terms<T, N> terms;
};

template <class T, int N>
struct WriteGradOfEdge {
  __device__ __forceinline__ void operator()(const Share& share) const {
    const int col = share.slot * N;
    const Pack<T, N> as_value = load_raw_if_any<N>(grad, share.dst, col).widened();
    terms.each(share, [&](const Edge& edge, int head, Pack<T, N> term) {
      if (grad.exists()) term = add_scaled(term, as_value, weights[edge.position][head]);
      store(out[edge.number] + col, term);
    });
  }
  Terms<T, N> terms;
  StoredRows<const T> grad;  // of the output, if the edge features were added to the values
  RowPointer<const T> weights;
  StoredRows<T> out;
};

// Writes each of `grads` that exists.
template <class T, int N>
void sum_terms(const Context& context, const AttentionGradArgs& args, const EdgePairs& pairs,
               const AttentionOperands<MutableRows>& grads) {
  const Graph& graph = *args.in.graph;
  const std::int64_t cols = args.in.operands.k.cols;
  const WalkOptions by_packs{.slots = cols / N,
                             .row_bytes = cols * static_cast<std::int64_t>(size_of(args.in.dtype))};
  const auto terms = [&](Operand of) {
    return Terms<T, N>{Attending<T, N>(args.in), pairs.grads.matrix, EdgeNumbers(graph), of};
  };
  const auto sum = [&](Operand of, const Graph& edges, const MutableRows& out) {
    Walk(context, edges, by_packs).reduce(SumTerms<T, N>{terms(of)}, WritePlainSum<T, N>{out});
  };
  if (grads.q.exists()) sum(Operand::kQ, graph, grads.q);
  if (grads.k.exists()) sum(Operand::kK, graph.sorted().transposed(), grads.k);
  if (grads.edge.exists()) {
    const Rows as_value = args.in.settings.score == Score::kDot ? args.grad : Rows{};
    Walk(context, graph, by_packs)
        .each(WriteGradOfEdge<T, N>{terms(Operand::kEdge), as_value, pairs.weights.matrix,
                                    grads.edge});
  }
  if (grads.att.exists()) {
    const auto by_node = context.scratch<T>(graph.num_dst() * cols);
    sum(Operand::kAtt, graph, {{by_node.data(), cols}, cols, dtype_of<T>()});
    sum_columns(context, dtype_of<T>(), graph.num_dst(), cols, {by_node.data(), cols},
                grads.att.matrix.data);
  }
}

}  // namespace

void attention_grad(const Context& context, const AttentionGradArgs& args) {
  const AttentionInputs& in = args.in;
  const std::int64_t heads = in.settings.heads;
  if (heads == 0) return;
  const std::int64_t rows = std::max<std::int64_t>(in.graph->num_edges(), 1);
  const DType computed = accumulator_of(in.dtype);
  const auto memory =
      context.scratch<std::byte>(rows * 2 * heads * static_cast<std::int64_t>(size_of(computed)));
  const MutableRows both{{memory.data(), 2 * heads}, 2 * heads, computed};
  const EdgePairs pairs{both.columns(0, heads), both.columns(heads, heads)};
  find_pairs(context, args, pairs);

  // Takes `grad` off the list. Both graphs number each edge by its position in CSR order.
  const auto product = [&](MutableRows& grad, bool at_sources, const Rows& x, const Rows& weight) {
    if (!grad.exists()) return;
    const Graph edges = at_sources ? in.graph->sorted().transposed() : in.graph->sorted();
    message_spmm(context, {x.exists() ? x.dtype : weight.dtype,
                           &edges,
                           x.exists() ? Message::kMul : Message::kEdge,
                           Reduce::kSum,
                           x,
                           weight,
                           {},
                           std::exchange(grad, {}),
                           {}});
  };
  AttentionOperands<MutableRows> left = args.grads;
  product(left.v, true, args.grad, pairs.weights);
  if (in.settings.score == Score::kGat) {
    product(left.q, false, {}, pairs.grads);
    product(left.k, true, {}, pairs.grads);
    return;
  }
  if (in.settings.score == Score::kDot) {
    product(left.k, true, in.operands.q, pairs.grads);
    if (!in.operands.edge.exists()) product(left.q, false, in.operands.k, pairs.grads);
  }
  const auto run = [&]<class T, int N>() { sum_terms<T, N>(context, args, pairs, left); };
  dispatch_attention(in, run, args.grad);
}

}  // namespace nearhop::gpu
