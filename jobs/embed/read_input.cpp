// The ways in which a job comes by its graph.
#include <nearhop/datasets/whole_graph.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/resident.h>
#include <nearhop/graph/pairs/paired.h>
#include <nearhop/graph/store/writer.h>
#include <nearhop/jobs/embed/input_graph.h>

#include <cmath>

namespace nearhop {
namespace {

Pairing pairing_for(const InputOptions& options, Pairing stored = Pairing::kAsGiven) {
  return options.directed.value_or(stored == Pairing::kDirected) ? Pairing::kDirected
                                                                 : Pairing::kUndirected;
}

InputOptions reading_options(const EmbedOptions& options, std::optional<std::int64_t> limit = {}) {
  InputOptions input = options.input;
  input.allow_negative_weights = false;
  if (limit) input.buffer_bytes = std::min(input.buffer_bytes, *limit / 16);
  return input;
}

// For edges that no reader has looked at.
void require_no_negative_weight(const SparseMatrix& edges, std::string_view where) {
  edges.for_each({}, [&](std::int64_t first_row, const Graph& block) {
    if (!block.is_weighted()) return;
    const Tensor weight = block.csr_weight().to(DType::kFloat32);
    const std::span weights(weight.data<float>(), weight.numel());
    const auto negative = std::ranges::find_if(weights, [](float value) { return value < 0; });
    if (negative == weights.end()) return;
    const CsrView csr(block.structure());
    const std::int64_t edge = negative - weights.begin();
    const auto* const next = std::upper_bound(csr.offsets, csr.offsets + csr.num_dst + 1, edge);
    fail(where, "weights must not be negative, found {} on the edge from node {} to node {}",
         *negative, csr.src[edge], first_row + (next - csr.offsets) - 1);
  });
}

// The same edges among all the nodes: the sources, and then the destinations.
Graph as_square(const Graph& graph) {
  const CsrView csr(graph.structure());
  std::vector<std::int64_t> offsets(csr.num_src, 0);
  offsets.insert(offsets.end(), csr.offsets, csr.offsets + csr.num_dst + 1);
  return Graph(std::make_shared<const Structure>(csr.num_src + csr.num_dst, Tensor::of(offsets),
                                                 graph.structure().src()),
               graph.csr_weight());
}

// A square store is taken as it is. Any other goes the way of every other format.
std::optional<GraphStore> open_store(const InputPaths& paths, const InputOptions& options) {
  if (input_format(paths) != InputFormat::kGraphStore) return {};
  GraphStore store(paths.front());
  const StoreInfo& info = store.info();
  const bool reads_otherwise = (options.bipartite && !info.is_bipartite) || !options.weight.empty();
  if (info.num_src != info.num_dst || info.num_ids != info.num_dst || reads_otherwise) return {};
  if (info.is_weighted) require_no_negative_weight(SparseMatrix(store), paths.front().string());
  return store;
}

// A matrix or a dataset has its nodes numbered already, and need not pass through rows of text. The
// result is square. None if a weight is unfit, which an EdgeSource will then explain.
std::optional<NamedGraph> read_numbered(const InputPaths& paths, const InputOptions& options) {
  const InputFormat format = input_format(paths);
  if (format == InputFormat::kTable || format == InputFormat::kGraphStore || options.bipartite) {
    return {};
  }
  NamedGraph named = read_whole(paths.front(), format, options);
  const Tensor& given = named.graph.csr_weight();
  const Tensor weight = given.defined() ? given.to(DType::kFloat32) : given;
  const std::span weights(weight.data<float>(), weight.defined() ? weight.numel() : 0);
  if (!std::ranges::all_of(weights, [](float w) { return std::isfinite(w) && w >= 0; })) return {};
  named.graph = Graph(named.graph.shared_structure(), weight);
  if (named.ids.is_bipartite()) named.graph = as_square(named.graph);
  return named;
}

InputGraph paired_input(const NamedGraph& named, Pairing pairing) {
  const std::optional<EdgeCounts> counts = counts_if_paired(named.graph, pairing);
  PairedGraph paired =
      counts ? PairedGraph{named.graph, *counts} : pair_edges(named.graph, pairing);
  return {{std::move(paired.graph), named.ids, paired.counts}, pairing, named.summary};
}

InputSummary summary_of(const GraphStore& store, const InputPaths& paths) {
  return {.files = {describe_file(paths.front())}, .rows = store.info().counts.rows};
}

// Neither the names of the files nor their order count.
void identify_input(ScratchFolder& scratch, const std::vector<InputFile>& files) {
  std::vector<std::string> hashes(files.size());
  std::ranges::transform(files, hashes.begin(), &InputFile::hash);
  std::ranges::sort(hashes);
  const std::uint64_t hash = hash_id(fmt::format("{}", fmt::join(hashes, "")));
  scratch.identify({{"input", fmt::format("{} file{} of hash {:016x}", files.size(),
                                          files.size() == 1 ? "" : "s", hash)}});
}

// Tells whether tables have changed without parsing them. A pipe can be read only once.
std::optional<InputGraph> reopen(const EmbedJob& job, ScratchFolder& scratch) {
  const InputPaths paths = input_files(job.edges);
  const auto is_file = [](const std::filesystem::path& path) {
    return path != "-" && std::filesystem::is_regular_file(path);
  };
  if (!std::ranges::all_of(paths, is_file) || input_format(job.edges) != InputFormat::kTable) {
    return {};
  }
  std::vector<InputFile> files(paths.size());
  std::ranges::transform(paths, files.begin(), describe_file);
  identify_input(scratch, files);
  const std::optional<StoredInput>& stored = scratch.stored_input();
  if (!stored || stored->summary.files != files) return {};
  // Only parsing lists the bad rows.
  if (!job.input.rejects.empty() && !std::filesystem::exists(job.input.rejects)) return {};
  try {
    const GraphStore store(scratch.store_path());
    if (store.info().checksum == stored->checksum) return InputGraph(store, stored->summary);
  } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): a damaged store is built again
  }
  return {};
}

// Without one of the job's own, the first rank should still need no more than the others will.
// Input that is read whole is in memory by now.
std::int64_t building_limit(const EmbedJob& job, const Ranks& ranks) {
  constexpr std::int64_t kLeastRoom = 256 << 20;
  if (job.memory_limit) return *job.memory_limit;
  std::int64_t input_bytes = 0;
  for (const std::filesystem::path& path : input_files(job.edges)) {
    if (std::filesystem::is_regular_file(path)) input_bytes += std::filesystem::file_size(path);
  }
  return trimmed_resident_bytes() + build_needs({}, Pairing::kUndirected).least_memory +
         job.input.buffer_bytes + std::max(kLeastRoom, input_bytes / ranks.size());
}

// Edges that need pairing go to the disk first, so that they are sorted within the limit.
StoreInfo store_numbered(NamedGraph named, const EmbedJob& job, const ScratchFolder& scratch,
                         StoreOptions options) {
  const std::filesystem::path path = scratch.store_path();
  if (const auto counts = counts_if_paired(named.graph, options.pairing)) {
    return save_paired({named.graph, *counts}, options.pairing, named.ids, path);
  }
  save_graph(named.graph, path, named.ids);
  named = {};
  options.memory_limit = building_limit(job, scratch.ranks());
  return build_store(GraphStore(path), path, options);
}

InputGraph build_within_limit(const EmbedJob& job, ScratchFolder& scratch) {
  StoreOptions options{pairing_for(job.input), {}, scratch.folder(), job.progress};
  StoredInput stored;
  if (const std::optional<GraphStore> store = open_store(job.edges, job.input)) {
    stored.summary = summary_of(*store, job.edges);
    identify_input(scratch, stored.summary.files);
    options.pairing = pairing_for(job.input, store->info().pairing);
    if (options.pairing == store->info().pairing) return {*store, stored.summary};
    options.memory_limit = building_limit(job, scratch.ranks());
    stored.checksum = build_store(*store, scratch.store_path(), options).checksum;
  } else if (std::optional<NamedGraph> named = read_numbered(job.edges, job.input)) {
    stored.summary = named->summary;
    identify_input(scratch, stored.summary.files);
    stored.checksum = store_numbered(std::move(*named), job, scratch, options).checksum;
  } else {
    EdgeSource source(job.edges, reading_options(job, job.memory_limit));
    options.memory_limit = building_limit(job, scratch.ranks());
    stored.checksum = build_store(source, scratch.store_path(), options).checksum;
    stored.summary = source.summary();
    identify_input(scratch, stored.summary.files);
  }
  scratch.save_stored_input(stored);
  return {GraphStore(scratch.store_path()), stored.summary};
}

InputGraph read_or_reopen(const EmbedJob& job, ScratchFolder& scratch) {
  if (scratch.is_resumed()) {
    if (std::optional<InputGraph> graph = reopen(job, scratch)) return std::move(*graph);
  }
  try {
    if (job.memory_limit || scratch.ranks().size() > 1) return build_within_limit(job, scratch);
  } catch (const OutOfMemory& error) {
    if (scratch.ranks().size() > 1) throw;
    throw OutOfMemory(fmt::format("{}. --dry-run gives the least for the whole job", error.what()));
  }
  InputGraph graph = read_input(job.edges, job);
  identify_input(scratch, graph.summary().files);
  return graph;
}

}  // namespace

InputGraph read_input(const Graph& graph, const Ids& ids, const EmbedOptions& options) {
  Graph rows = graph.to(Device{}).sorted();
  const std::int64_t num_src = rows.num_src();
  const std::int64_t num_dst = rows.num_dst();
  Ids names = ids;
  if (names.empty()) names = Ids::numbered(num_src);
  if (!names.is_bipartite() && (options.input.bipartite || num_src != num_dst)) {
    names = Ids::bipartite(names, ids.empty() ? Ids::numbered(num_dst) : ids);
  }
  require_no_negative_weight(SparseMatrix(rows), "embed");
  if (names.size() == num_src + num_dst) rows = as_square(rows);
  require(rows.is_square() && names.size() == rows.num_dst(), "embed",
          "expected an id for each node of a graph of {} sources and {} destinations, found {}",
          num_src, num_dst, ids.size());
  const Pairing pairing = pairing_for(options.input);
  const InputSummary summary{.rows = rows.num_edges()};
  if (!rows.is_weighted()) return paired_input({rows, names, summary}, pairing);
  // Pairing also converts the weights, and checks them.
  PairedGraph paired = pair_edges(rows, pairing);
  return {{std::move(paired.graph), names, paired.counts}, pairing, summary};
}

InputGraph read_input(const InputPaths& paths, const EmbedOptions& options) {
  const std::optional<GraphStore> store = open_store(paths, options.input);
  if (!store) {
    if (const std::optional<NamedGraph> named = read_numbered(paths, options.input)) {
      return paired_input(*named, pairing_for(options.input));
    }
    EdgeSource source(paths, reading_options(options));
    return read_input(source, options);
  }
  const Pairing pairing = pairing_for(options.input, store->info().pairing);
  if (pairing == store->info().pairing) return {*store, summary_of(*store, paths)};
  PairedGraph paired = pair_edges(store->graph(), pairing);
  return {
      {std::move(paired.graph), store->ids(), paired.counts}, pairing, summary_of(*store, paths)};
}

InputGraph read_input(EdgeSource& source, const EmbedOptions& options) {
  const Pairing pairing = pairing_for(source.options());
  BuiltGraph built = build_graph(source, pairing, options.progress);
  if (source.options().allow_negative_weights) {
    require_no_negative_weight(SparseMatrix(built.graph), "embed");
  }
  return {std::move(built), pairing, source.summary()};
}

InputGraph read_input(const EmbedJob& job, ScratchFolder& scratch) {
  const Ranks& ranks = scratch.ranks();
  if (ranks.size() == 1) return read_or_reopen(job, scratch);
  const auto checksum = [](const InputGraph& graph) {
    return std::to_string(graph.store().info().checksum);
  };
  if (ranks.is_first()) {
    InputGraph graph = read_or_reopen(job, scratch);
    ranks.broadcast((scratch.stored_input() ? scratch.store_path() : job.edges.front()).string());
    ranks.broadcast(checksum(graph));
    return graph;
  }
  const std::string path = ranks.broadcast(std::string());
  const std::string expected = ranks.broadcast(std::string());
  InputGraph graph(GraphStore(path), {});
  require<FileError>(checksum(graph) == expected, path,
                     "rank {} finds another graph here than rank 0 does", ranks.rank());
  return graph;
}

InputEstimate estimate_input(const EmbedJob& job) {
  InputSize size;
  Pairing stored = Pairing::kAsGiven;
  if (const std::optional<GraphStore> store = open_store(job.edges, job.input)) {
    const StoreInfo& info = store->info();
    stored = info.pairing;
    size = {stored == pairing_for(job.input, stored) ? info.counts.pairs() : info.num_edges,
            info.num_ids, info.id_bytes, info.is_weighted};
  } else {
    InputOptions options = reading_options(job, job.memory_limit);
    options.rejects.clear();
    EdgeSource source(job.edges, options);
    size = survey(source, job.progress);
  }
  const Pairing pairing = pairing_for(job.input, stored);
  const bool directed = pairing == Pairing::kDirected;
  return {{size.num_ids, size.rows * (directed ? 1 : 2), size.is_weighted, directed},
          size.id_bytes,
          build_needs(size, pairing)};
}

}  // namespace nearhop
