#include <nearhop/datasets/whole.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/rows.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/jobs/ranks/part.h>
#include <nearhop/jobs/scatter_dataset.h>
#include <nearhop/ops/index/gather.h>

namespace nearhop {
namespace {

// Sets numbers, flags and enumerators on all ranks to the first one's.
template <class... Values>
void broadcast_numbers(const Ranks& ranks, Values&... values) {
  const Tensor all = ranks.broadcast(Tensor::of(std::vector{static_cast<std::int64_t>(values)...}));
  const auto* next = all.data<std::int64_t>();
  ((values = static_cast<Values>(*next++)), ...);
}

// The first rank makes a tensor for each rank, one at a time.
Tensor scatter_tensors(const Ranks& ranks, const std::function<Tensor(int rank)>& make) {
  if (!ranks.is_first()) return ranks.receive(0);
  for (int rank = 1; rank < ranks.size(); ++rank) ranks.send(rank, make(rank));
  return make(0);
}

// Each string ends in a NUL, which no id or label holds.
Tensor packed_strings(std::int64_t count, const std::function<std::string_view(std::int64_t)>& at) {
  std::vector<std::int8_t> bytes;
  for (std::int64_t i = 0; i < count; ++i) {
    std::ranges::copy(at(i), std::back_inserter(bytes));
    bytes.push_back(0);
  }
  return Tensor::of(bytes);
}

std::vector<std::string_view> unpacked_strings(const Tensor& bytes) {
  std::vector<std::string_view> strings;
  const auto* const text = static_cast<const char*>(bytes.matrix().data);
  for (std::int64_t at = 0; at < bytes.numel(); at += std::ssize(strings.back()) + 1)
    strings.emplace_back(text + at);
  return strings;
}

// Only the first rank keeps the account of how the files were read.
std::shared_ptr<const Provenance> scatter_source(const Ranks& ranks, const Provenance& whole,
                                                 const std::vector<Tensor>& nodes) {
  const auto source = std::make_shared<Provenance>(whole);
  const Tensor ids = scatter_tensors(ranks, [&](int rank) {
    const auto own = span_of(nodes[rank]);
    return packed_strings(std::ssize(own), [&](std::int64_t i) { return whole.ids[own[i]]; });
  });
  source->ids = Ids::of(unpacked_strings(ids));
  const Tensor classes = ranks.broadcast(
      packed_strings(std::ssize(whole.classes),
                     [&](std::int64_t i) -> std::string_view { return whole.classes[i]; }));
  const std::vector<std::string_view> names = unpacked_strings(classes);
  source->classes.assign(names.begin(), names.end());
  return source;
}

void scatter_edge_values(const Ranks& ranks, const Dataset& whole, const Tensor& edges,
                         Dataset& part) {
  const std::vector<Tensor> wanted = ranks.gather(edges);
  for (const auto values : {&Dataset::edge_attr, &Dataset::edge_type}) {
    part.*values = scatter_tensors(ranks, [&](int rank) {
      return (whole.*values).defined() ? gather(whole.*values, wanted[rank]) : Tensor();
    });
  }
}

}  // namespace

Dataset scatter_dataset(const Ranks& ranks, StreamedDataset whole,
                        const std::filesystem::path& store,
                        const std::filesystem::path& partition) {
  Dataset& data = whole.data;
  FeatureStream& stream = whole.features;
  Whole facts{.num_nodes = data.num_nodes(),
              .num_edges = data.graph.num_edges(),
              .split = split_sizes(data)};
  PartOptions options{.numbers_edges = data.edge_attr.defined() || data.edge_type.defined(),
                      .may_hoist = true};
  bool is_named = data.source != nullptr && !data.source->ids.is_bipartite();
  bool has_features = stream.defined();
  broadcast_numbers(ranks, facts.num_nodes, facts.num_edges, facts.split[0], facts.split[1],
                    facts.split[2], data.target, data.num_classes, data.num_splits,
                    data.num_edge_types, stream.cols, stream.dtype, stream.is_sparse,
                    stream.may_become_sparse, whole.is_stored, options.numbers_edges, is_named,
                    has_features);

  std::optional<RowBlocks> rows;
  if (whole.is_stored) {
    rows.emplace(GraphStore(store));
  } else if (ranks.is_first()) {
    rows.emplace(data.graph);
  }
  data.graph = {};
  const Partition owners = share_partition(ranks, rows, partition);
  const GraphPart own = whole.is_stored && rows ? load_part(ranks, *rows, owners, options)
                                                : scatter_parts(ranks, rows, owners, options);
  rows.reset();

  Dataset part = data;
  part.graph =
      whole.is_stored && own.graph.is_weighted() ? own.graph.to(DType::kFloat32) : own.graph;
  std::vector<Tensor> nodes;
  for (int rank = 0; ranks.is_first() && rank < ranks.size(); ++rank)
    nodes.push_back(owners.nodes_of(rank));
  for (const auto values : {&Dataset::y, &Dataset::train, &Dataset::val, &Dataset::test}) {
    part.*values = scatter_tensors(ranks, [&](int rank) {
      return (data.*values).defined() ? take_rows(data.*values, nodes[rank]) : Tensor();
    });
  }
  if (options.numbers_edges) scatter_edge_values(ranks, data, own.edges, part);
  part.source = is_named
                    ? scatter_source(ranks, ranks.is_first() ? *data.source : Provenance(), nodes)
                    : nullptr;
  data = {};

  if (has_features) {
    part.x = scatter_features(ranks, stream, owners.part_of, own.nodes);
    facts.features = pooled_statistics(ranks, part.x);
    if (stream.may_become_sparse && is_better_sparse(facts.features.density))
      part.x = Features::sparse_from(part.x.values());
  }
  facts.nodes = own.nodes;
  part.whole = std::make_shared<const Whole>(std::move(facts));
  return part;
}

}  // namespace nearhop
