#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/resident.h>
#include <nearhop/jobs/embed/needs.h>
#include <nearhop/jobs/embed/on_ranks.h>
#include <nearhop/jobs/embed/together.h>
#include <nearhop/jobs/ranks/shards.h>

namespace nearhop {
namespace {

// A rank never works against the disk: more ranks are the way to need less. `bytes` are for this
// rank's next stage, and `enough` for its whole job.
void require_within(std::int64_t limit, const Ranks& ranks, std::string_view method,
                    std::int64_t bytes, std::int64_t enough) {
  if (ranks.all_reduce(bytes, AllReduce::kMax) <= limit) return;
  // What a process holds varies a little from run to run.
  const std::int64_t mebibytes = ceil_div(ranks.all_reduce(enough, AllReduce::kMax), 1 << 20) + 4;
  check_together(ranks, [&] {
    fail<OutOfMemory>(
        "embed",
        "{} on {} ranks needs a memory limit of {}M for each; found {}. A rank holds "
        "its part in memory, so use more ranks, or one process, which can work on disk",
        method, ranks.size(), mebibytes, format_bytes(static_cast<double>(limit)));
  });
}

Needs needs_of_part(const EmbedJob& job, EmbedRun& run, std::int64_t num_nodes,
                    std::int64_t num_edges, std::int64_t id_bytes) {
  const EmbedReport& report = run.report();
  const GraphSize size{num_nodes, num_edges, report.size.weighted, report.size.directed};
  return {run.method(), report.settings, size, id_bytes, job.align_to, job.output};
}

// The parts are not known yet. They are taken to be nearly even, and to have all the ghosts they
// can.
void require_room_to_load(std::int64_t limit, const Ranks& ranks, const EmbedJob& job,
                          EmbedRun& run, const InputGraph& whole) {
  const GraphSize& size = whole.size();
  const auto share = [&](std::int64_t all) { return ceil_div(all + all / 16, ranks.size()); };
  const std::int64_t own = share(size.num_nodes);
  const Needs needs = needs_of_part(job, run, own, share(size.num_edges), share(whole.id_bytes()));
  const std::int64_t loaded = needs.graph_bytes() + 24 * size.num_nodes;
  const std::int64_t loading =
      needs.already_resident() +
      std::max(partition_bytes(size.num_nodes, size.num_edges), 2 * loaded);
  const std::int64_t ghosts = std::min(size.num_nodes - own, share(size.num_edges));
  const std::int64_t working = loaded + needs.on_rank(own, 2 * own + 3 * ghosts);
  require_within(limit, ranks, run.method().name, loading, std::max(loading, working));
}

void require_room_to_work(std::int64_t limit, const EmbedJob& job, EmbedRun& run,
                          const InputGraph& part) {
  const auto& [graph, ids, counts] = part.held();
  const Halo::Layout& halo = halo_of(graph).layout();
  const std::int64_t bytes =
      needs_of_part(job, run, graph.num_dst(), graph.num_edges(), ids.text_bytes())
          .on_rank(halo.most_own, halo.most_rows);
  require_within(limit, part.ranks(), run.method().name, bytes, bytes);
}

std::int64_t count_cut_edges(const Graph& part) {
  const Graph local = part.local();
  const CsrView csr(local.structure());
  return std::count_if(csr.src, csr.src + csr.num_edges,
                       [own = static_cast<NodeId>(csr.num_dst)](NodeId src) { return src >= own; });
}

// Each rank fills in its own rows, and leaves zeros for the others'.
Tensor rows_from_all(const InputGraph& part, const TallMatrix& own, std::int64_t begin,
                     std::int64_t end) {
  const Tensor rows = Tensor::zeros({{end - begin, own.shape().cols()}});
  const std::span<const NodeId> nodes = part.own_nodes();
  for (std::int64_t row = std::ranges::lower_bound(nodes, begin) - nodes.begin();
       row < std::ssize(nodes) && nodes[row] < end; ++row) {
    own.read(row, 0, rows.narrow(0, nodes[row] - begin, 1));
  }
  return part.ranks().all_reduce(rows);
}

}  // namespace

void require_method_for_ranks(const Ranks& ranks, const std::string& name) {
  std::vector<std::string_view> able;
  for (const EmbedMethod& method : embed_methods()) {
    if (method.run_in_tiles != nullptr) able.push_back(method.name);
  }
  require(std::ranges::find(able, name) != able.end(), "embed",
          "the method {} runs in one process only, and this job has {} ranks; the methods for "
          "several are {}",
          name, ranks.size(), fmt::join(able, ", "));
}

InputGraph own_part(const EmbedJob& job, EmbedRun& run, const InputGraph& whole,
                    ScratchFolder& scratch) {
  const Ranks& ranks = scratch.ranks();
  if (job.memory_limit) require_room_to_load(*job.memory_limit, ranks, job, run, whole);
  if (job.progress) job.progress("partitioning", 0);
  Partition partition = share_partition(ranks, RowBlocks(whole.store()), job.partition);
  if (ranks.is_first()) {
    scratch.identify({{"partition", fmt::format("{:016x}", partition.checksum())}});
  }
  trimmed_resident_bytes();
  InputGraph part = whole.part(ranks, std::exchange(partition, {}));

  const Graph& graph = part.held().graph;
  run.report().ranks = {ranks.size(), ranks.all_reduce(count_cut_edges(graph)),
                        ranks.all_reduce(halo_of(graph).num_ghosts())};
  if (job.memory_limit) require_room_to_work(*job.memory_limit, job, run, part);
  run.report().partition_seconds = run.lap();
  return part;
}

void publish_shards(const EmbedJob& job, EmbedRun& run, const InputGraph& part,
                    const EmbeddingSource& own) {
  EmbedReport& report = run.report();
  report.ranks.bytes_sent = part.ranks().all_reduce(halo_of(part.held().graph).bytes_sent());
  if (part.ranks().is_first()) remove_unfinished_writes(manifest_path(job.output));
  write_shards(
      part.ranks(), job.output, own.rows,
      [&](const std::filesystem::path& shard) { write_embedding(own, shard); },
      [&](const std::vector<InputFile>& shards) {
        report.output = describe_shards(job.output, shards);
        report.write_seconds = run.lap();
        return embed_manifest(job, report);
      });
}

void serve_vectors(const InputGraph& part, const TallMatrix& own,
                   const std::function<void(const VectorSource&)>& use) {
  const Ranks& ranks = part.ranks();
  if (ranks.is_first()) {
    use([&](std::int64_t begin, std::int64_t end) {
      ranks.broadcast(Tensor::of(std::vector{begin, end}));
      return rows_from_all(part, own, begin, end);
    });
  }
  // An undefined request is the last.
  for (Tensor request = ranks.broadcast(Tensor()); request.defined();
       request = ranks.broadcast(Tensor())) {
    const auto range = request.to_vector<std::int64_t>();
    rows_from_all(part, own, range[0], range[1]);
  }
}

}  // namespace nearhop
