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

// A rank never works against the disk: more ranks are the way to need less.
void require_within_limit(const Ranks& ranks, const EmbedJob& job, const EmbedRun& run,
                          std::int64_t own_bytes) {
  const std::int64_t most = ranks.all_reduce(own_bytes, AllReduce::kMax);
  const std::int64_t limit = job.memory_limit.value_or(most);
  check_together(ranks, [&] {
    // What a process holds varies a little from run to run.
    require<OutOfMemory>(
        most <= limit, "embed",
        "{} on {} ranks needs a memory limit of at least {}M for each; found {}. A rank holds its "
        "part in memory, so use more ranks, or one process, which can work on disk",
        run.method().name, ranks.size(), ceil_div(most, 1 << 20) + 4,
        format_bytes(static_cast<double>(limit)));
  });
}

// For `share` of the whole graph, with this many ghosts.
std::int64_t part_bytes(const EmbedJob& job, EmbedRun& run, const GraphSize& share,
                        std::int64_t id_bytes, std::int64_t most_own, std::int64_t ghosts) {
  const Needs needs(run.method(), run.report().settings, share, id_bytes, job.align_to, job.output);
  return needs.on_rank(most_own, ghosts);
}

// Before the parts are known: what it takes to find them, and what even ones would take.
std::int64_t least_bytes(const Ranks& ranks, const EmbedJob& job, EmbedRun& run,
                         const InputGraph& whole) {
  GraphSize share = whole.size();
  const std::int64_t finding = partition_bytes(share.num_nodes, share.num_edges);
  share.num_nodes /= ranks.size();
  share.num_edges /= ranks.size();
  return std::max(trimmed_resident_bytes() + finding,
                  part_bytes(job, run, share, whole.id_bytes() / ranks.size(), share.num_nodes, 0));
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

InputGraph own_part(const EmbedJob& job, EmbedRun& run, const InputGraph& whole, Scratch& scratch) {
  const Ranks& ranks = scratch.ranks();
  if (job.memory_limit) require_within_limit(ranks, job, run, least_bytes(ranks, job, run, whole));
  if (job.progress) job.progress("partitioning", 0);
  Partition partition = share_partition(ranks, RowBlocks(whole.store()), job.partition);
  if (ranks.is_first()) {
    scratch.identify({{"partition", fmt::format("{:016x}", partition.checksum())}});
  }
  trimmed_resident_bytes();
  InputGraph part = whole.part(ranks, std::exchange(partition, {}));

  const Graph& graph = part.held().graph;
  const Halo& halo = halo_of(graph);
  run.report().ranks = {ranks.size(), ranks.all_reduce(count_cut_edges(graph)),
                        ranks.all_reduce(halo.num_ghosts())};
  if (job.memory_limit) {
    GraphSize share = whole.size();
    share.num_nodes = graph.num_dst();
    share.num_edges = graph.num_edges();
    require_within_limit(ranks, job, run,
                         part_bytes(job, run, share, part.held().ids.text_bytes(),
                                    halo.layout().most_own, halo.num_ghosts()));
  }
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
