#include <nearhop/engine/check.h>
#include <nearhop/engine/stream.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/hop.h>
#include <nearhop/graph/sampling/loader.h>
#include <nearhop/graph/sampling/numbering.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/ranks.h>
#include <nearhop/graph/sampling/rows.h>

namespace nearhop {
namespace {

// The streams of an epoch's key, and of a batch's.
enum : std::uint8_t { kOrder, kBatches };
enum : std::uint8_t { kNeighbors, kNegatives };

void check_node_values(std::string_view where, std::string_view name, const Tensor& values,
                       std::int64_t rows, std::int64_t num_nodes) {
  require(values.rank() > 0 && rows == num_nodes, where,
          "{} must have a row for each of the graph's {} nodes, found {}", name, num_nodes, rows);
  require(!values.requires_grad(), where,
          "{} needs a gradient, which a loader cannot pass on; gather it by batch.nodes", name);
}

Tensor seed_nodes(std::string_view where, const Tensor& seeds, std::int64_t num_nodes) {
  if (!seeds.defined()) return counting({{num_nodes}, DType::kInt32}, Device{});
  if (seeds.dtype() != DType::kBool) return checked_nodes(where, "seeds", seeds, num_nodes).clone();
  require_spec(where, "a mask of seeds", seeds, {{num_nodes}, DType::kBool});
  const Tensor mask = seeds.to(Device{}).contiguous();
  const bool* const is_seed = mask.data<bool>();
  std::vector<NodeId> nodes;
  for (NodeId node = 0; node < num_nodes; ++node) {
    if (is_seed[node]) nodes.push_back(node);
  }
  return Tensor::of(nodes);
}

// The copies go on a stream of their own, so that they need not wait for the model's kernels.
void move_batch(MiniBatch& batch, Device device) {
  const StreamScope copies(device);
  static_cast<Sample&>(batch) = batch.to(device);
  if (batch.x.defined()) batch.x = batch.x.to(device);
  if (batch.y.defined()) batch.y = batch.y.to(device);
  batch.positive = to_device(batch.positive, device);
  batch.negative = to_device(batch.negative, device);
  synchronize(device);
}

Graph with_links(const Graph& graph, const EdgeList& links) {
  const CsrView csr(graph.structure());
  const auto src = span_of(links.src);
  const auto dst = span_of(links.dst);
  const auto is_new = [&](std::int64_t i) {
    return !std::ranges::binary_search(csr.row(dst[i]), src[i]);
  };
  if (!find_first(std::ssize(src), is_new)) return graph;
  const EdgeList edges = graph.sorted().edges();
  return Graph::from_edges(joined({edges.src, links.src}), joined({edges.dst, links.dst}),
                           graph.num_dst());
}

struct LinkDraw {
  EdgeList negatives_for(const EdgeList& positive, RandomKey key) const {
    const auto sources = span_of(positive.src);
    const std::int64_t count = std::ssize(sources) * options.negatives;
    if (negatives != nullptr && !options.keep_source) return negatives->pairs(count, key);
    EdgeList pairs = make_pairs(
        count, [&](std::int64_t i) { return std::pair(sources[i % sources.size()], 0); });
    if (negatives != nullptr) pairs.dst = negatives->destinations(pairs.src, key);
    return pairs;
  }

  MiniBatch operator()(const Tensor& chosen, RandomKey key) const {
    const EdgeList all{permute(links.src, chosen), permute(links.dst, chosen)};
    const EdgeList others = negatives_for(all, key.fork(kNegatives));
    const EdgeList positive{portion.of(all.src), portion.of(all.dst)};
    const EdgeList negative{portion.of_each(others.src, options.negatives),
                            portion.of_each(others.dst, options.negatives)};
    Tensor ends = joined({positive.src, positive.dst, negative.src, negative.dst});
    auto* const end = ends.mutable_data<NodeId>();
    const Tensor seeds = renumber({}, {end, end + ends.numel()}, graph.num_dst()).nodes;

    SampleOptions blind = sampling;
    blind.exclude = {joined({sampling.exclude.src, all.src, all.dst}),
                     joined({sampling.exclude.dst, all.dst, all.src})};
    MiniBatch batch{sample_neighbors(graph, seeds, fanouts, key.bits(kNeighbors), blind)};
    const std::int64_t n = positive.src.numel();
    const std::int64_t m = negative.src.numel();
    batch.positive = {ends.narrow(0, 0, n), ends.narrow(0, n, n)};
    batch.negative = {ends.narrow(0, 2 * n, m), ends.narrow(0, 2 * n + m, m)};
    return batch;
  }

  Graph graph;
  EdgeList links;
  std::vector<int> fanouts;
  SampleOptions sampling;
  LinkOptions options;
  Portion portion;
  std::shared_ptr<const NegativeSampler> negatives{};  // null if none are wanted
};

}  // namespace

Tensor Portion::of_each(const Tensor& values, std::int64_t groups) const {
  if (groups == 0) return values;
  const std::int64_t total = values.numel() / groups;
  const Tensor own = values.view({groups, total}).narrow(1, first_of(total), size_of(total));
  return own.contiguous().view({own.numel()});
}

Loader::Loader(std::string_view name, const Graph& graph, const Features& x, LoaderOptions options)
    : name_(name), options_(std::move(options)) {
  check_sampling(name, graph, options_.fanouts, options_.sampling);
  require(options_.batch_size > 0, name, "batch_size must be positive, found {}",
          options_.batch_size);
  require(options_.prefetch >= 0, name, "prefetch must not be negative, found {}",
          options_.prefetch);
  const auto [index, count] = options_.portion;
  require(index >= 0 && index < count, name,
          "the portion's index must be from 0 and below {}, found {}", count, index);
  require_available(options_.device);
  if (!x.defined()) return;
  check_node_values(name, "x", x.values(), x.rows(), graph.num_dst());
  x_ = x.to(Device{});
}

void Loader::set_seeds(std::int64_t count, Draw draw) {
  num_seeds_ = count;
  const bool has_short_batch = !options_.drop_last && count % options_.batch_size != 0;
  num_batches_ = count / options_.batch_size + (has_short_batch ? 1 : 0);
  draw_ = std::move(draw);
}

MiniBatch Loader::batch(std::int64_t epoch, std::int64_t index) const {
  require(index >= 0 && index < num_batches_, name_, "index must be from 0 and below {}, found {}",
          num_batches_, index);
  const RandomKey key = RandomKey(options_.seed).fork(epoch);
  const std::int64_t first = index * options_.batch_size;
  Tensor chosen = counting({{std::min(options_.batch_size, num_seeds_ - first)}, DType::kInt64},
                           Device{}, first);
  if (options_.shuffle) {
    const Shuffle order(num_seeds_, key.fork(kOrder));
    auto* const position = chosen.mutable_data<std::int64_t>();
    parallel_each(chosen.numel(), 32, [&](std::int64_t i) { position[i] = order[first + i]; });
  }
  MiniBatch batch = draw_(chosen, key.fork(kBatches).fork(index));
  batch.index = index;
  if (x_.defined()) batch.x = take_rows(x_, batch.nodes);
  if (!options_.device.is_cpu()) move_batch(batch, options_.device);
  return batch;
}

BatchStream Loader::epoch(std::int64_t epoch, std::int64_t first) const {
  require(first >= 0 && first <= num_batches_, name_, "first must be 0 to {}, found {}",
          num_batches_, first);
  return {[loader = *this, epoch](std::int64_t index) { return loader.batch(epoch, index); }, first,
          num_batches_, options_.prefetch};
}

NeighborLoader::NeighborLoader(const Graph& graph, const Features& x, const Tensor& y,
                               const Tensor& seeds, const LoaderOptions& options)
    : Loader("NeighborLoader", graph, x, options) {
  constexpr std::string_view kWhere = "NeighborLoader";
  if (y.defined()) check_node_values(kWhere, "y", y, y.rows(), graph.num_dst());
  const Tensor nodes = seed_nodes(kWhere, seeds, graph.num_dst());
  set_seeds(nodes.numel(),
            [nodes, options, on_cpu = graph.to(Device{}),
             labels = y.defined() ? y.to(Device{}) : y](const Tensor& chosen, RandomKey key) {
              const Tensor own = permute(nodes, options.portion.of(chosen));
              MiniBatch batch{sample_neighbors(on_cpu, own, options.fanouts, key.bits(kNeighbors),
                                               options.sampling)};
              if (labels.defined()) batch.y = take_rows(labels, own);
              return batch;
            });
}

LinkNeighborLoader::LinkNeighborLoader(const Graph& graph, const Features& x, const EdgeList& links,
                                       const LoaderOptions& options,
                                       const LinkOptions& link_options)
    : Loader("LinkNeighborLoader", graph, x, options) {
  constexpr std::string_view kWhere = "LinkNeighborLoader";
  require(link_options.negatives >= 0, kWhere, "negatives must not be negative, found {}",
          link_options.negatives);
  const EdgeList checked = checked_pairs(kWhere, "links", links, graph.num_dst());
  LinkDraw draw{graph.to(Device{}), {checked.src.clone(), checked.dst.clone()},
                options.fanouts,    options.sampling,
                link_options,       options.portion};
  if (EdgeList& exclude = draw.sampling.exclude; exclude.src.defined() || exclude.dst.defined()) {
    exclude = checked_pairs(kWhere, "exclude", exclude, graph.num_dst());
  }
  if (link_options.negatives > 0) {
    draw.negatives = std::make_shared<const NegativeSampler>(with_links(draw.graph, checked),
                                                             link_options.pairs);
  }
  set_seeds(checked.src.numel(), std::move(draw));
}

}  // namespace nearhop
