// Internal: what the objectives on links share. Each step scores some links against new negatives.
#pragma once

#include <nearhop/jobs/encoding.h>
#include <nearhop/jobs/shares.h>

namespace nearhop {

/// The positives, and then the negatives. Of n positives, number i has the negatives i, i + n...
struct Pairs {
  Tensor src;
  Tensor dst;
  /// Undefined unless links have types.
  Tensor relation;
  std::int64_t num_positive = 0;
};

class PairObjective : public Objective {
 public:
  void run_epoch(int epoch, const Step& step) override;
  bool is_full_batch() const override { return batching_.batch_size == 0; }
  Tensor outputs(Part /*part*/) const override {
    return loader_ ? encoding_.whole_within_room(ranks()) : encoding_.whole();
  }
  std::vector<Tensor> outputs_of_all(std::span<const Part> parts) const override {
    std::vector<Tensor> all(parts.size(), outputs(Part::kTest));
    return all;
  }

 protected:
  /// Messages pass on `data`. The training links and their relations are on the CPU.
  PairObjective(LinkModel& model, const Dataset& data, EdgeList links, Tensor relation,
                Batching batching, const LinkOptions& options);

  const LinkDecoder& decoder() const { return decoder_; }
  /// A negative for each of these links, on the CPU.
  virtual EdgeList draw(const EdgeList& links, const Tensor& relation, RandomKey key) const = 0;
  /// Binary cross-entropy, unless overridden. If `nodes` is defined, the pairs are positions in it.
  virtual Tensor loss(const Tensor& scores, const Pairs& pairs, const Tensor& nodes) const;

 private:
  /// This rank's portion of them.
  Pairs with_negatives(const EdgeList& links, const Tensor& relation, RandomKey key) const;
  Term term_of(const Pairs& pairs) const {
    return {ranks(), pairs.num_positive, pairs.num_positive};
  }
  Tensor loss_on(const Tensor& z, const Pairs& pairs, const Term& term,
                 const Tensor& nodes = {}) const;
  Tensor full_batch_loss(const Term& term) const;

  const LinkDecoder& decoder_;
  Encoding encoding_;
  EdgeList links_;
  Tensor relation_;
  Batching batching_;
  int negatives_;
  std::optional<LinkNeighborLoader> loader_;
  Pairs full_batch_;  // this epoch's, on the CPU
};

}  // namespace nearhop
