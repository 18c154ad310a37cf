#include <nearhop/engine/check.h>
#include <nearhop/engine/step_input.h>
#include <nearhop/jobs/pair_objective.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/loss/pointwise.h>

namespace nearhop {
namespace {

Tensor repeated(const Tensor& values, int times) {
  return values.defined() ? concat(std::vector(times, values), 0) : Tensor();
}

Pairs joined(const EdgeList& positive, const EdgeList& negative, const Tensor& relation = {}) {
  return {concat({positive.src, negative.src}, 0), concat({positive.dst, negative.dst}, 0),
          relation, positive.src.numel()};
}

}  // namespace

PairObjective::PairObjective(LinkModel& model, const Dataset& data, EdgeList links, Tensor relation,
                             Batching batching, const LinkOptions& options)
    : Objective(model, batching.ranks),
      decoder_(model.decoder()),
      encoding_(model, data, device()),
      links_(std::move(links)),
      relation_(std::move(relation)),
      batching_(std::move(batching)),
      negatives_(options.negatives) {
  require(links_.src.numel() > 0, "train", "there are no links to train on");
  require(negatives_ > 0, "train", "negatives must be positive, found {}", negatives_);
  if (batching_.fanouts.empty()) return;
  const auto [graph, loader_options] = encoding_.for_loader(data.graph, batching_);
  loader_.emplace(graph, data.x, links_, loader_options, options);
}

void PairObjective::run_epoch(int epoch, const Step& step) {
  if (loader_) {
    for (const MiniBatch& batch : loader_->epoch(epoch)) {
      const Pairs pairs = joined(batch.positive, batch.negative);
      const Term term = term_of(pairs);
      step([&] { return loss_on(encoding_.sampled(batch, ranks()), pairs, term, batch.nodes); },
           term.examples());
    }
    return;
  }
  const RandomKey key = RandomKey(~batching_.seed).fork(epoch);
  if (is_full_batch()) {
    full_batch_ = with_negatives(links_, relation_, key.fork(0));
    step([this, term = term_of(full_batch_)] { return full_batch_loss(term); }, 1);
    return;
  }
  std::int64_t index = 0;
  each_shuffled_batch(links_.src.numel(), batching_, epoch, [&](const Tensor& chosen) {
    Pairs pairs = with_negatives({gather(links_.src, chosen), gather(links_.dst, chosen)},
                                 relation_.defined() ? gather(relation_, chosen) : Tensor(),
                                 key.fork(index++));
    for (Tensor* part : {&pairs.src, &pairs.dst, &pairs.relation}) {
      if (part->defined()) *part = part->to(device());
    }
    const Term term = term_of(pairs);
    step([&] { return loss_on(encoding_.whole(), pairs, term); }, term.examples());
  });
}

Pairs PairObjective::with_negatives(const EdgeList& links, const Tensor& relation,
                                    RandomKey key) const {
  const EdgeList each{repeated(links.src, negatives_), repeated(links.dst, negatives_)};
  const EdgeList negative = draw(each, repeated(relation, negatives_), key);
  const Portion own = portion_of(ranks());
  return joined(
      EdgeList{own.of(links.src), own.of(links.dst)},
      EdgeList{own.of_each(negative.src, negatives_), own.of_each(negative.dst, negatives_)},
      relation.defined() ? repeated(own.of(relation), negatives_ + 1) : Tensor());
}

Tensor PairObjective::full_batch_loss(const Term& term) const {
  const auto current = [this](const Tensor& values) {
    return step_input(values.spec(), device(), [&values](Tensor& out) { out.copy_from(values); });
  };
  const Pairs pairs{current(full_batch_.src), current(full_batch_.dst),
                    relation_.defined() ? full_batch_.relation.to(device()) : Tensor(),
                    full_batch_.num_positive};
  return loss_on(encoding_.whole(), pairs, term);
}

Tensor PairObjective::loss_on(const Tensor& z, const Pairs& pairs, const Term& term,
                              const Tensor& nodes) const {
  const Tensor scores = decoder_(z, pairs.src, pairs.dst, pairs.relation);
  return term.of(scores, [&] { return loss(scores, pairs, nodes); });
}

Tensor PairObjective::loss(const Tensor& scores, const Pairs& pairs,
                           const Tensor& /*nodes*/) const {
  std::vector<float> targets(scores.numel());
  std::fill_n(targets.begin(), pairs.num_positive, 1.0F);
  return binary_cross_entropy_with_logits(scores, Tensor::of(targets).to(device()));
}

}  // namespace nearhop
