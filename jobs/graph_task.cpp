#include <nearhop/engine/check.h>
#include <nearhop/jobs/encoding.h>
#include <nearhop/jobs/shares.h>
#include <nearhop/jobs/supervision.h>
#include <nearhop/ops/index/gather.h>

namespace nearhop {
namespace {

class GraphObjective : public Objective {
 public:
  GraphObjective(Model& model, const GraphCollection& data, Batching batching,
                 std::vector<double> target_std)
      : Objective(model, batching.ranks),
        model_(model),
        all_(data.to(Device{})),
        batching_(std::move(batching)),
        supervision_{data.target, std::move(target_std)},
        graphs_{selected_rows(data.train), selected_rows(data.val), selected_rows(data.test)} {
    if (batching_.batch_size == 0) full_batch_.emplace(own_batch(graphs_of(Part::kTrain)));
  }

  void run_epoch(int epoch, const Step& step) override {
    if (full_batch_) {
      step([this, &batch = *full_batch_] { return loss_on(batch); }, 1);
      return;
    }
    const std::vector<std::int64_t>& train = graphs_of(Part::kTrain);
    each_shuffled_batch(std::ssize(train), batching_, epoch, [&](const Tensor& chosen) {
      std::vector<std::int64_t> numbers = chosen.to_vector<std::int64_t>();
      for (std::int64_t& number : numbers) number = train[number];
      const OwnBatch batch = own_batch(numbers);
      step([&] { return loss_on(batch); }, batch.term.examples());
    });
  }
  bool is_full_batch() const override { return batching_.batch_size == 0; }

  std::vector<Metric> metrics() const override { return metrics_for(supervision_.kind); }
  bool has(Part part) const override { return !graphs_of(part).empty(); }
  Tensor outputs(Part part) const override {
    return encode_graphs(model_, all_, own(graphs_of(part)), device());
  }
  Scores score(Part part, const Tensor& outputs, std::span<const Metric> wanted) const override {
    const Tensor y = gather(all_.y, portion_of(ranks()).of(Tensor::of(graphs_of(part))));
    return supervision_.score(outputs, y.to(device()), wanted, ranks());
  }

 private:
  struct OwnBatch {
    GraphBatch graphs;
    Share share;
    Term term;
  };

  std::span<const std::int64_t> own(std::span<const std::int64_t> numbers) const {
    const Portion portion = portion_of(ranks());
    return numbers.subspan(portion.first_of(std::ssize(numbers)),
                           portion.size_of(std::ssize(numbers)));
  }
  OwnBatch own_batch(std::span<const std::int64_t> numbers) const {
    const GraphBatch graphs = batch_graphs(all_, own(numbers));
    return {graphs.to(device()), share_of_graphs(ranks(), graphs),
            Term(ranks(), graphs.num_graphs(), supervision_.num_values(graphs.y))};
  }
  Tensor loss_on(const OwnBatch& batch) const {
    const ShareScope scope(batch.share);
    const Tensor outputs = encode_batch(model_, batch.graphs);
    return batch.term.of(outputs, [&] { return supervision_.loss(outputs, batch.graphs.y); });
  }
  const std::vector<std::int64_t>& graphs_of(Part part) const {
    return graphs_[static_cast<int>(part)];
  }

  const Model& model_;
  GraphBatch all_;
  Batching batching_;
  Supervision supervision_;
  std::array<std::vector<std::int64_t>, 3> graphs_;
  std::optional<OwnBatch> full_batch_;
};

}  // namespace

std::unique_ptr<Objective> graph_objective(Model& model, const GraphCollection& data,
                                           const Batching& batching,
                                           std::vector<double> target_std) {
  require(data.y.defined(), "train", "the graphs have no labels");
  require(count_selected(data.train) > 0, "train", "the training set has no labelled graph");
  require(batching.fanouts.empty(), "train", "fanouts are not for whole graphs");
  return std::make_unique<GraphObjective>(model, data, batching, std::move(target_std));
}

}  // namespace nearhop
