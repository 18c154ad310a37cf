// Internal: data as a model takes it: a whole graph, sampled blocks, or batches of small graphs.
#pragma once

#include <nearhop/datasets/dataset.h>
#include <nearhop/engine/budget.h>
#include <nearhop/graph/sampling/loader.h>
#include <nearhop/jobs/tasks.h>

namespace nearhop {

class Encoding {
 public:
  /// Moves the graph and its features to `device`.
  Encoding(const Model& model, const Dataset& data, Device device);

  /// Quantised features have been scaled already.
  Tensor whole() const {
    return x_.is_quantized() ? model_.on_scaled(graph_, x_, inputs_) : model_(graph_, x_, inputs_);
  }
  /// The same without a gradient, in half of this rank's share of the device's free memory if the
  /// model allows that.
  Tensor whole_within_room(const Ranks& ranks) const;
  /// As this rank's share of the batch.
  Tensor sampled(const MiniBatch& batch, const Ranks& ranks) const;
  /// The graph and the options of a loader whose batches sampled() can take. Throws if the fan-outs
  /// do not suit the model.
  std::pair<Graph, LoaderOptions> for_loader(const Graph& graph, const Batching& batching) const;

 private:
  const Model& model_;
  Graph graph_;
  Features x_;
  ModelInputs inputs_;
};

inline Dataset featureless(const Graph& graph) {
  Dataset data;
  data.graph = graph;
  return data;
}

/// A row for each graph of the batch.
Tensor encode_batch(const Model& model, const GraphBatch& batch);
/// A row for each of these graphs of `all`, which go to `device` a few at a time. The budget is
/// for each such batch.
Tensor encode_graphs(const Model& model, const GraphBatch& all,
                     std::span<const std::int64_t> numbers, Device device,
                     const std::optional<MemoryBudget>& budget = {});

/// Calls `use` with the numbers from 0 to count - 1, in the epoch's order, a batch at a time.
void each_shuffled_batch(std::int64_t count, const Batching& batching, int epoch,
                         const std::function<void(const Tensor& chosen)>& use);

}  // namespace nearhop
