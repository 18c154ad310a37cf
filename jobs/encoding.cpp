#include <nearhop/engine/allocator.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/plan.h>
#include <nearhop/jobs/encoding.h>
#include <nearhop/jobs/read_part.h>
#include <nearhop/jobs/shares.h>
#include <nearhop/ops/concat/concat.h>

namespace nearhop {

Encoding::Encoding(const Model& model, const Dataset& data, Device device)
    : model_(model), graph_(data.graph.to(device)) {
  if (const auto known = model.architecture(); known && graph_.is_part())
    require_runs_on_parts(known->kind);
  if (data.x.defined()) x_ = data.x.to(device);
  if (data.edge_attr.defined()) inputs_.edge_attr = data.edge_attr.to(device);
  if (data.edge_type.defined())
    inputs_.relations = Relations(graph_, data.edge_type.to(device), data.num_edge_types);
}

Tensor Encoding::whole_within_room(const Ranks& ranks) const {
  // A rank that ran out of room could not start again by itself.
  if (graph_.is_part()) return whole();
  const int sharers = graph_.device().is_cpu() ? ranks.local_size() : 1;
  try {
    return run_within(
        {.bytes = std::max<std::int64_t>(memory_room(graph_.device()) / 2 / sharers, 1)},
        [this] { return whole(); });
  } catch (const CannotPlan&) {
    return whole();
  } catch (const OutOfMemory&) {
    return whole();  // the other half may be enough
  }
}

Tensor Encoding::sampled(const MiniBatch& batch, const Ranks& ranks) const {
  const ShareScope scope(share_of_sample(ranks, batch));
  return model_(batch, batch.x, inputs_);
}

std::pair<Graph, LoaderOptions> Encoding::for_loader(const Graph& graph,
                                                     const Batching& batching) const {
  const int hops = model_.num_hops().value_or(-1);
  require(hops >= 0, "train", "this model needs the whole graph, and cannot train on samples");
  require(batching.batch_size > 0, "train", "fanouts need a batch size");
  require(std::ssize(batching.fanouts) == hops, "train",
          "fanouts must have a number for each of the model's {} hops, found {}", hops,
          batching.fanouts.size());
  require(!graph.is_part(), "train", "to sample, each rank needs the whole graph, and not a part");
  Sampling sampling = model_.sampling(graph);
  sampling.options.draws_by_node = true;
  return {sampling.graph,
          {.fanouts = batching.fanouts,
           .batch_size = batching.batch_size,
           .seed = batching.seed,
           .sampling = sampling.options,
           .device = graph_.device(),
           .portion = portion_of(or_alone(batching.ranks))}};
}

Tensor encode_batch(const Model& model, const GraphBatch& batch) {
  return model(batch.graph, batch.x, {.edge_attr = batch.edge_attr, .offsets = batch.offsets});
}

Tensor encode_graphs(const Model& model, const GraphBatch& all,
                     std::span<const std::int64_t> numbers, Device device,
                     const std::optional<MemoryBudget>& budget) {
  constexpr std::int64_t kNodesAtOnce = 8192;
  const auto* const offsets = all.offsets.data<std::int64_t>();
  std::vector<Tensor> rows;
  while (!numbers.empty() || rows.empty()) {
    std::size_t count = 0;
    for (std::int64_t nodes = 0; count < numbers.size() && nodes < kNodesAtOnce; ++count)
      nodes += offsets[numbers[count] + 1] - offsets[numbers[count]];
    const GraphBatch batch = batch_graphs(all, numbers.first(count)).to(device);
    const auto encode = [&] { return encode_batch(model, batch); };
    rows.push_back(budget ? run_within(*budget, encode) : encode());
    numbers = numbers.subspan(count);
  }
  return concat(std::move(rows), 0);
}

void each_shuffled_batch(std::int64_t count, const Batching& batching, int epoch,
                         const std::function<void(const Tensor&)>& use) {
  require(batching.batch_size > 0, "train", "batch_size must not be negative, found {}",
          batching.batch_size);
  // The seed's own forks are the keys of the initial weights.
  const Tensor order = random_permutation(count, RandomKey(~batching.seed).fork(epoch));
  for (std::int64_t first = 0; first < count;) {
    const std::int64_t size = std::min(batching.batch_size, count - first);
    use(order.narrow(0, first, size));
    first += size;
  }
}

}  // namespace nearhop
