#include <nearhop/datasets/whole.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/encoding.h>
#include <nearhop/jobs/read_part.h>
#include <nearhop/jobs/shares.h>
#include <nearhop/jobs/supervision.h>
#include <nearhop/ops/index/gather.h>

namespace nearhop {
namespace {

bool is_sampled(const Batching& batching) {
  return batching.batch_size != 0 || !batching.fanouts.empty();
}

// What this rank runs the model on, for a full batch and for evaluation.
Dataset own_nodes(const Model& model, const Dataset& data, const Batching& batching) {
  const std::optional<Architecture> known = model.architecture();
  const bool can_divide = data.x.defined() && known && runs_on_parts(known->kind);
  if (data.graph.is_part() || (is_sampled(batching) && !can_divide)) return data;
  return take_part(or_alone(batching.ranks), data);
}

class NodeObjective : public Objective {
 public:
  NodeObjective(Model& model, const Dataset& data, const Dataset& own, const Batching& batching,
                std::vector<double> target_std)
      : Objective(model, batching.ranks),
        holders_(own.graph.is_part() ? ranks() : alone()),
        encoding_(model, own, device()),
        supervision_{data.target, std::move(target_std)},
        y_(own.y.to(device())),
        train_mask_(own.train.to(device())),
        nodes_{numbers(own.train), numbers(own.val), numbers(own.test)},
        sizes_(split_sizes(data)),
        share_(share_of_part(holders_, own.graph)),
        term_(holders_, 1, supervision_.num_values(gather(y_, nodes_of(Part::kTrain)))) {
    if (!is_sampled(batching)) return;
    const auto [graph, options] = encoding_.for_loader(data.graph, batching);
    loader_.emplace(graph, data.x, data.y, data.train, options);
    if (!own.graph.is_part()) return;
    // Samples bring their own features, but their edges' values are looked up in the whole graph.
    Dataset edges = data;
    edges.x = {};
    of_whole_graph_.emplace(model, edges, device());
  }

  void run_epoch(int epoch, const Step& step) override {
    if (!loader_) {
      step([this] { return full_batch_loss(); }, 1);
      return;
    }
    for (const MiniBatch& batch : loader_->epoch(epoch)) {
      const Term term(ranks(), batch.y.rows(), supervision_.num_values(batch.y));
      step([&] { return sampled_loss(batch, term); }, term.examples());
    }
  }
  bool is_full_batch() const override { return !loader_; }

  std::vector<Metric> metrics() const override { return metrics_for(supervision_.kind); }
  bool has(Part part) const override {
    // The training score alone is not worth a pass over a graph that had to be sampled.
    if (part == Part::kTrain && loader_) return has(Part::kVal) || has(Part::kTest);
    return sizes_[static_cast<int>(part)] > 0;
  }
  Tensor outputs(Part part) const override { return outputs_of_all(std::array{part}).front(); }
  std::vector<Tensor> outputs_of_all(std::span<const Part> parts) const override {
    const Tensor whole = loader_ ? encoding_.whole_within_room(ranks()) : encoding_.whole();
    std::vector<Tensor> all(parts.size());
    std::ranges::transform(parts, all.begin(),
                           [&](Part part) { return gather(whole, nodes_of(part)); });
    return all;
  }
  Scores score(Part part, const Tensor& outputs, std::span<const Metric> wanted) const override {
    return supervision_.score(outputs, gather(y_, nodes_of(part)), wanted, holders_);
  }

 private:
  Tensor numbers(const Tensor& mask) const { return Tensor::of(selected_rows(mask)).to(device()); }
  const Tensor& nodes_of(Part part) const { return nodes_[static_cast<int>(part)]; }

  Tensor full_batch_loss() const {
    const ShareScope scope(share_);
    const Tensor logits = encoding_.whole();
    return term_.of(logits, [&] { return supervision_.loss(logits, y_, train_mask_); });
  }
  Tensor sampled_loss(const MiniBatch& batch, const Term& term) const {
    const Tensor logits = (of_whole_graph_ ? *of_whole_graph_ : encoding_).sampled(batch, ranks());
    return term.of(logits, [&] { return supervision_.loss(logits, batch.y); });
  }

  /// Those among whom the nodes of `encoding_` are divided.
  const Ranks& holders_;
  Encoding encoding_;
  Supervision supervision_;
  Tensor y_;
  Tensor train_mask_;
  std::array<Tensor, 3> nodes_;
  std::array<std::int64_t, 3> sizes_;
  Share share_;
  Term term_;
  std::optional<NeighborLoader> loader_;
  std::optional<Encoding> of_whole_graph_;
};

}  // namespace

std::unique_ptr<Objective> node_objective(Model& model, const Dataset& data,
                                          const Batching& batching,
                                          std::vector<double> target_std) {
  require(data.y.defined(), "train", "the dataset has no node labels");
  require(split_sizes(data).front() > 0, "train", "the training set has no labelled node");
  require(!data.graph.is_part() || (data.whole != nullptr && batching.ranks != nullptr), "train",
          "a part must come from read_part() or take_part(), and its ranks must be given");
  return std::make_unique<NodeObjective>(model, data, own_nodes(model, data, batching), batching,
                                         std::move(target_std));
}

}  // namespace nearhop
