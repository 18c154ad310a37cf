// Internal, for .cu files: the three scores of attention and its values, a batch of edges at a
// time.
#pragma once

#include <nearhop/ops/attention/kernels.h>
#include <nearhop/ops/edges/heads_gpu.h>
#include <nearhop/ops/epilogue/finish_gpu.h>
#include <nearhop/ops/rows/arithmetic.h>

#include <numeric>

namespace nearhop::gpu {

/// What a kernel knows when it is compiled. The first three have no edge features. They need far
/// fewer registers than the last, which does everything.
enum class Form : std::uint8_t { kDot, kGat, kGatv2, kAny };

template <class T, int N, Form kForm = Form::kAny>
class Attending {
 public:
  using Values = Pack<T, N>;

  explicit Attending(const AttentionInputs& in)
      : q(in.operands.q),
        k(in.operands.k),
        v(in.operands.v),
        edge(in.operands.edge),
        att(in.operands.att.template row<T>(0)),
        heads(static_cast<int>(in.settings.heads)),
        key_width(static_cast<int>(in.operands.k.cols / heads)),
        value_width(static_cast<int>(in.operands.v.cols / heads)),
        mask(in.settings.dropout, in.dropout_key),
        scale(static_cast<T>(in.settings.scale)),
        negative_slope_(static_cast<T>(in.settings.negative_slope)),
        score_(in.settings.score) {}

  constexpr Score score() const {
    if (kForm == Form::kAny) return score_;
    if (kForm == Form::kDot) return Score::kDot;
    return kForm == Form::kGat ? Score::kGat : Score::kGatv2;
  }
  constexpr bool has_edge() const { return kForm == Form::kAny && edge.exists(); }

  __device__ __forceinline__ T slope_at(T x) const { return x > 0 ? 1 : negative_slope_; }
  __device__ __forceinline__ Values activated(const Values& x) const {
    return Values::of([&](int i) { return x[i] * slope_at(x[i]); });
  }

  /// 0 or the scale of dropout.
  __device__ __forceinline__ T kept(const Edge& of, int head) const {
    return mask.factor(of.position, heads, head);
  }

  /// Gives all lanes of the group the scores of its head.
  __device__ __forceinline__ PerEdge<T> scores(const HeadLanes<T, N>& lanes, const Batch& batch,
                                               NodeId dst, int head) const {
    const StoredPointer<const T> query = known(q)[dst];
    if (score() == Score::kGat) {
      const Raw<T, 1> at_dst = load_raw<1>(query + head);
      const PerEdge<T> sums =
          widened_batch<T>([&](int i) { return with_edge<1>(k, batch.edges[i], head); }) +
          PerEdge<T>::all(at_dst.widened()[0]);
      return PerEdge<T>::of([&](int i) { return sums[i] * slope_at(sums[i]); });
    }
    const auto key = [&](const Edge& of, int col) { return with_edge<N>(k, of, col); };
    const auto at_dst = [&](int col) { return load_raw<N>(query + col); };
    if (score() == Score::kDot) return lanes.dots(batch, head, key_width, at_dst, key) * scale;
    const auto add = [&](T total, const Pack<Values, 2>& shared, const Values& own) {
      return add_dot(total, shared[0], activated(own + shared[1]));
    };
    return lanes.totals(
        batch, head, key_width,
        [&](int col) { return AttAndQuery{load<N>(att + col), at_dst(col)}; }, key, add);
  }

  __device__ __forceinline__ RawSum<T, N> value(const Edge& of, int col,
                                                bool is_wanted = true) const {
    return sum_of<N>(v, of, col, is_wanted, has_edge() && score() == Score::kDot);
  }

  /// A row of the source's, plus the edge's features if there are any.
  template <int kCount>
  __device__ __forceinline__ RawSum<T, kCount> with_edge(StoredRows<const T> of_nodes,
                                                         const Edge& of, int col) const {
    return sum_of<kCount>(of_nodes, of, col, true, has_edge());
  }

  StoredRows<const T> q;
  StoredRows<const T> k;
  StoredRows<const T> v;
  StoredRows<const T> edge;
  const T* att;
  int heads;
  int key_width;
  int value_width;
  DropoutMask<T> mask;
  T scale;

 private:
  struct AttAndQuery {
    __device__ __forceinline__ Pack<Values, 2> widened() const { return {att, query.widened()}; }
    Values att;
    Raw<T, N> query;
  };

  // The lean forms take packs of four only of float32.
  __device__ __forceinline__ StoredRows<const T> known(StoredRows<const T> operand) const {
    return kForm != Form::kAny && N == kFloatsPerPack ? operand.in_format({}) : operand;
  }

  template <int kCount>
  __device__ __forceinline__ RawSum<T, kCount> sum_of(StoredRows<const T> of_nodes, const Edge& of,
                                                      int col, bool is_wanted,
                                                      bool adds_edge) const {
    return {load_raw<kCount>(known(of_nodes).from_column(col)[of.src], is_wanted),
            load_raw<kCount>(edge[of.number] + col, is_wanted && adds_edge), adds_edge};
  }

  T negative_slope_;
  Score score_;
};

/// Calls `body(attending)` with the leanest form that fits. Only whole packs have the lean ones:
/// four of float32, or eight of a 16-bit type, which have no other.
template <class T, int N, class Body>
void dispatch_form(const AttentionInputs& in, const Body& body) {
  if constexpr (N > 1) {
    if (!in.operands.edge.exists() && N * size_of(in.dtype) == kPackBytes) {
      if (in.settings.score == Score::kDot) return body(Attending<T, N, Form::kDot>(in));
      if (in.settings.score == Score::kGat) return body(Attending<T, N, Form::kGat>(in));
      return body(Attending<T, N, Form::kGatv2>(in));
    }
  }
  if constexpr (N <= kFloatsPerPack) body(Attending<T, N>(in));
}

/// What a pass gathers for each edge.
inline std::int64_t gathered_bytes(const AttentionInputs& in) {
  return (in.operands.k.cols + in.operands.v.cols) * static_cast<std::int64_t>(size_of(in.dtype));
}

/// dispatch_stored() for the operands of attention, and further matrices of whole heads. Packs of
/// eight are for the lean forms, so they go only with no edge features.
template <int kWidest = kFloatsPerPack, class Body, class... Matrices>
void dispatch_attention(const AttentionInputs& in, const Body& body, const Matrices&... matrices) {
  const AttentionOperands<Rows>& x = in.operands;
  if constexpr (kWidest > kFloatsPerPack) {
    if (x.edge.exists()) return dispatch_attention(in, body, matrices...);
  }
  const std::int64_t value_width = x.v.cols / in.settings.heads;
  // GAT's keys are single numbers, and are never read by packs.
  if (in.settings.score == Score::kGat) {
    return dispatch_stored<kWidest>(in.dtype, value_width, body, x.v, matrices...);
  }
  dispatch_stored<kWidest>(in.dtype, std::gcd(x.k.cols / in.settings.heads, value_width), body, x.q,
                           x.k, x.v, x.edge, x.att, matrices...);
}

}  // namespace nearhop::gpu
