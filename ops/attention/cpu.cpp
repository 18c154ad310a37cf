// The forward pass takes each batch of edges from scores to the weighted sum while it is in cache.
//
// The backward pass does the same again, goes on to the gradients at the destinations, and leaves
// each edge's weights and the gradient of its scores. A pass over the transposed graph then gathers
// those to the sources, so that no two threads ever add to one row.
#include <nearhop/ops/attention/scores.h>
#include <nearhop/ops/edges/dropout.h>
#include <nearhop/ops/edges/visits.h>
#include <nearhop/ops/softmax/row_softmax.h>
#include <nearhop/ops/spmm/row_reducer.h>

namespace nearhop::cpu {
namespace {

// GATv2's scores, and edge features that are as wide as the keys, pass through wide scratch rows.
WalkOptions walk_options(const AttentionInputs& in, bool rereads_keys = false) {
  const Score score = in.settings.score;
  const std::int64_t heads = in.settings.heads;
  WalkOptions options{in.dtype, std::max(in.operands.k.cols + in.operands.v.cols, heads)};
  const bool reads_once =
      score == Score::kGat || (score == Score::kDot && !in.operands.edge.exists() && !rereads_keys);
  if (reads_once) options.scratch_width = std::min(8 * heads, options.width);
  return options;
}

// A gradient that is a sum over each node's edges, or nothing if it is not wanted.
class NodeSums {
 public:
  NodeSums(const EdgeWalk& walk, const MutableRows& out)
      : reducer_(out.exists() ? RowReducer::create(walk, {out}) : nullptr) {}

  template <class MakeTerms>
  void add(EdgeBatch& batch, const MakeTerms& make_terms) const {
    if (reducer_ == nullptr) return;
    const Terms terms = make_terms();
    reducer_->add(batch, terms.rows, terms.weights);
  }

  void finish() const {
    if (reducer_ != nullptr) reducer_->finish();
  }

 private:
  std::unique_ptr<RowReducer> reducer_;
};

// One thread's steps from the operands to the weights, which both passes take.
class BatchWeights {
 public:
  BatchWeights(const AttentionInputs& in, EdgeBatch& batch)
      : scores(in, batch),
        softmax(batch.scratch(in.settings.heads)),
        dropped(in.settings.dropout > 0 ? batch.scratch(softmax.cols) : softmax),
        mask(batch.scratch(softmax.cols)),
        in_(in),
        batch_(batch),
        adds_edge_(in.settings.score == Score::kDot && in.operands.edge.exists()),
        values_(adds_edge_ ? batch.scratch(in.operands.v.cols) : MutableRows{}) {}

  void compute(const RowSoftmax& rows) {
    scores.compute(softmax);
    rows.normalize(batch_, softmax, /*spare=*/mask);
    if (!drops()) return;
    edge_dropout_mask({mask.dtype, in_.settings.dropout, in_.dropout_key, batch_.segments(), mask});
    batch_.combine(dropped, Combine::kMul, softmax, mask);
  }

  bool drops() const { return in_.settings.dropout > 0; }
  bool adds_edge_to_values() const { return adds_edge_; }

  Rows values() const {
    const Rows v = batch_.at_src(in_.operands.v);
    if (!adds_edge_) return v;
    return batch_.combine(values_, Combine::kAdd, v, batch_.at_edge(in_.operands.edge));
  }

  BatchScores scores;
  const MutableRows softmax;
  const MutableRows dropped;
  const MutableRows mask;

 private:
  const AttentionInputs& in_;
  EdgeBatch& batch_;
  bool adds_edge_;
  MutableRows values_;
};

// The gradient of the softmax's result, from those of the output and of the returned weights.
void grad_of_softmax(const AttentionGradArgs& args, EdgeBatch& batch, const BatchWeights& weights,
                     const MutableRows& out) {
  const auto add_given = [&](bool before_dropout) {
    if (!args.grad_weights.exists() || args.in.settings.weights_before_dropout != before_dropout)
      return;
    batch.combine(out, Combine::kAdd, out, batch.at_edge(args.grad_weights));
  };
  batch.dots(out, batch.at_dst(args.grad), weights.values());
  add_given(false);
  if (weights.drops()) batch.combine(out, Combine::kMul, out, weights.mask);
  add_given(true);
}

void write_grad_of_edge(const AttentionGradArgs& args, EdgeBatch& batch, BatchWeights& weights,
                        const Rows& grad_scores, const MutableRows& as_key,
                        const MutableRows& as_value) {
  const Terms terms = weights.scores.grad_of_edge(grad_scores);
  const MutableRows out = batch.at_edge(args.grads.edge);
  const bool has_two_parts = weights.adds_edge_to_values();
  batch.combine(has_two_parts ? as_key : out,
                terms.weights.exists() ? Combine::kMul : Combine::kCopy, terms.rows, terms.weights);
  if (!has_two_parts) return;
  batch.combine(as_value, Combine::kMul, batch.at_dst(args.grad), weights.dropped);
  batch.combine(out, Combine::kAdd, as_key, as_value);
}

// A row of `per_edge` gets the edge's weights and then the gradient of its scores, in the order of
// the walk.
void grads_at_destinations(const EdgeWalk& walk, const AttentionGradArgs& args,
                           const MutableRows& per_edge, const MutableRows& att_by_node) {
  const AttentionInputs& in = args.in;
  const std::int64_t heads = in.settings.heads;
  const NodeSums of_q(walk, args.grads.q);
  const NodeSums of_att(walk, att_by_node);
  RowSoftmax softmax(walk, heads);
  softmax.run([&](EdgeBatch& batch) {
    BatchWeights weights(in, batch);
    const MutableRows grad_softmax = batch.scratch(heads);
    const MutableRows grad_scores = batch.scratch(heads);
    const MutableRows as_key = batch.scratch(args.grads.edge.cols);
    const MutableRows as_value = batch.scratch(args.grads.edge.cols);
    while (batch.next()) {
      weights.compute(softmax);
      grad_of_softmax(args, batch, weights, grad_softmax);
      softmax.differentiate(batch, grad_scores, weights.softmax, grad_softmax);
      if (softmax.is_surveying()) continue;
      weights.scores.carry_back(grad_scores);
      of_q.add(batch, [&] { return weights.scores.grad_of_q(grad_scores); });
      of_att.add(batch, [&] { return weights.scores.grad_of_att(grad_scores); });
      if (args.grads.edge.exists())
        write_grad_of_edge(args, batch, weights, grad_scores, as_key, as_value);
      if (!per_edge.exists()) continue;
      const MutableRows kept = batch.at_visit(per_edge);
      batch.copy(kept.columns(0, heads), weights.dropped);
      batch.copy(kept.columns(heads, heads), grad_scores);
    }
  });
  of_q.finish();
  of_att.finish();
}

void grads_at_sources(const EdgeWalk& forward, const AttentionGradArgs& args,
                      const Rows& per_edge) {
  const AttentionInputs& in = args.in;
  const std::int64_t heads = in.settings.heads;
  // Its sources are the destinations, and it numbers each edge by its position in CSR order.
  const EdgeWalk walk(forward.context(), in.graph->sorted().transposed(), walk_options(in));
  const Tensor& visits = matching_visits(forward, walk);
  const NodeSums of_v(walk, args.grads.v);
  const NodeSums of_k(walk, args.grads.k);
  walk.run([&](EdgeBatch& batch) {
    BatchScores scores(in, batch);
    const MutableRows kept = batch.scratch(per_edge.cols);
    while (batch.next()) {
      const Rows both = batch.copy(kept, batch.at_visit(per_edge, visits));
      of_v.add(batch, [&] { return Terms{batch.at_src(args.grad), both.columns(0, heads)}; });
      of_k.add(batch, [&] { return scores.grad_of_k(both.columns(heads, heads)); });
    }
  });
  of_v.finish();
  of_k.finish();
}

}  // namespace

void attention(const Context& context, const AttentionArgs& args) {
  const AttentionInputs& in = args.in;
  if (in.settings.heads == 0) return;
  const EdgeWalk walk(context, *in.graph, walk_options(in));
  const auto sums = RowReducer::create(walk, {.out = args.out, .epilogue = args.epilogue});
  RowSoftmax softmax(walk, in.settings.heads);
  softmax.run([&](EdgeBatch& batch) {
    BatchWeights weights(in, batch);
    while (batch.next()) {
      weights.compute(softmax);
      if (softmax.is_surveying()) continue;
      sums->add(batch, weights.values(), weights.dropped);
      if (!args.weights.exists()) continue;
      batch.copy(batch.at_edge(args.weights),
                 in.settings.weights_before_dropout ? weights.softmax : weights.dropped);
    }
  });
  sums->finish();
}

void attention_grad(const Context& context, const AttentionGradArgs& args) {
  const AttentionInputs& in = args.in;
  if (in.settings.heads == 0) return;
  const auto temporary = [&](bool is_needed, std::int64_t rows, std::int64_t cols) {
    return is_needed ? Tensor::empty({{rows, cols}, accumulator_of(in.dtype)}) : Tensor();
  };
  const bool reaches_sources = args.grads.k.exists() || args.grads.v.exists();
  Tensor per_edge = temporary(reaches_sources, in.graph->num_edges(), 2 * in.settings.heads);
  // Summed by node first, so that the order of additions does not depend on the row schedule.
  Tensor att_by_node = temporary(args.grads.att.exists(), in.graph->num_dst(), args.grads.att.cols);

  const EdgeWalk walk(context, *in.graph, walk_options(in, /*rereads_keys=*/true));
  grads_at_destinations(walk, args, mutable_rows_of(per_edge), mutable_rows_of(att_by_node));
  if (att_by_node.defined()) {
    epilogue_grad(context, {.dtype = att_by_node.dtype(),
                            .rows = att_by_node.rows(),
                            .cols = att_by_node.cols(),
                            .grad = att_by_node.matrix(),
                            .out = {},
                            .epilogue = {},
                            .grad_result = {},
                            .grad_bias = args.grads.att.matrix.data});
    att_by_node = {};
  }
  if (reaches_sources) grads_at_sources(walk, args, rows_of(per_edge));
}

}  // namespace nearhop::cpu
