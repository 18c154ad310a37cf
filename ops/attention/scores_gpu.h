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
      : q(in.operands.q.matrix),
        k(in.operands.k.matrix),
        v(in.operands.v.matrix),
        edge(in.operands.edge.matrix),
        att(in.operands.att.matrix),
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
    const T* const query = q[dst];
    if (score() == Score::kGat) {
      return PerEdge<T>::of([&](int i) {
        const T sum = with_edge<1>(k, batch.edges[i], head)[0] + query[head];
        return sum * slope_at(sum);
      });
    }
    const auto key = [&](const Edge& of, int col) { return with_edge<N>(k, of, col); };
    const auto at_dst = [&](int col) { return load<N>(query + col); };
    if (score() == Score::kDot) return lanes.dots(batch, head, key_width, at_dst, key) * scale;
    return lanes.dots(
        batch, head, key_width, [&](int col) { return load<N>(att[0] + col); },
        [&](const Edge& of, int col) { return activated(key(of, col) + at_dst(col)); });
  }

  __device__ __forceinline__ Values value(const Edge& of, int col) const {
    return score() == Score::kDot ? with_edge<N>(v, of, col) : load<N>(v.from_column(col)[of.src]);
  }

  /// A row of the source's, plus the edge's features if there are any.
  template <int kCount>
  __device__ __forceinline__ Pack<T, kCount> with_edge(RowPointer<const T> of_nodes, const Edge& of,
                                                       int col) const {
    const Pack<T, kCount> own = load<kCount>(of_nodes.from_column(col)[of.src]);
    return kForm == Form::kAny ? own + load_if_any<kCount>(edge, of.number, col) : own;
  }

  RowPointer<const T> q;
  RowPointer<const T> k;
  RowPointer<const T> v;
  RowPointer<const T> edge;
  RowPointer<const T> att;
  int heads;
  int key_width;
  int value_width;
  DropoutMask<T> mask;
  T scale;

 private:
  T negative_slope_;
  Score score_;
};

/// Calls `body(attending)` with the leanest form that fits. Only whole packs have the lean ones.
template <class T, int N, class Body>
void dispatch_form(const AttentionInputs& in, const Body& body) {
  if constexpr (N > 1) {
    if (!in.operands.edge.exists()) {
      if (in.settings.score == Score::kDot) return body(Attending<T, N, Form::kDot>(in));
      if (in.settings.score == Score::kGat) return body(Attending<T, N, Form::kGat>(in));
      return body(Attending<T, N, Form::kGatv2>(in));
    }
  }
  body(Attending<T, N>(in));
}

/// What a pass gathers for each edge.
inline std::int64_t gathered_bytes(const AttentionInputs& in) {
  return (in.operands.k.cols + in.operands.v.cols) * static_cast<std::int64_t>(size_of(in.dtype));
}

/// dispatch_packs() for the operands of attention, and further matrices of whole heads.
template <class Body, class... Matrices>
void dispatch_attention(const AttentionInputs& in, const Body& body, Matrices... matrices) {
  const AttentionOperands<Rows>& x = in.operands;
  const std::int64_t value_width = x.v.cols / in.settings.heads;
  // GAT's keys are single numbers, and are never read by packs.
  if (in.settings.score == Score::kGat) {
    return dispatch_packs(in.dtype, value_width, body, x.v.matrix, matrices...);
  }
  dispatch_packs(in.dtype, std::gcd(x.k.cols / in.settings.heads, value_width), body, x.q.matrix,
                 x.k.matrix, x.v.matrix, x.edge.matrix, x.att.matrix, matrices...);
}

}  // namespace nearhop::gpu
