#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/resident.h>
#include <nearhop/jobs/embed/manifest.h>
#include <nearhop/jobs/embed/needs.h>
#include <nearhop/jobs/embed/networks.h>
#include <nearhop/jobs/embed/on_ranks.h>
#include <nearhop/jobs/ranks/shards.h>

namespace nearhop {
namespace {

EmbeddedGraph embed_in_memory(EmbedRun& run, InputGraph graph, const InputPaths& inputs = {}) {
  run.describe(graph);
  Tensor vectors = run.vectors(graph, inputs, run.unlimited_layout(graph), nullptr).values();
  return {graph.held().ids, std::move(vectors), run.report()};
}

void check_job(const EmbedJob& job) {
  require(!job.memory_limit || job.settings.device.is_cpu(), "embed",
          "a memory limit holds only on the CPU, and the device is {}", job.settings.device);
  require_embedding_path(job.output);
  require_writable(manifest_path(job.output));
}

Layout layout_for(const EmbedJob& job, EmbedRun& run, const InputGraph& graph) {
  if (!job.memory_limit || graph.ranks().size() > 1) return run.unlimited_layout(graph);
  return Needs(run.method(), run.report().settings, graph.size(), graph.id_bytes(), job.align_to,
               job.output)
      .layout_within(*job.memory_limit);
}

// The manifest is written first, so that a full disk stops the job before the old output is
// replaced. It takes its name last, once it also describes the new one.
void write_output(const EmbedJob& job, EmbedRun& run, const EmbeddingSource& source) {
  const std::filesystem::path manifest = manifest_path(job.output);
  remove_unfinished_writes(manifest);
  write_atomically(manifest, [&](const std::filesystem::path& temporary) {
    const File file = File::create(temporary, manifest.string());
    const std::string draft = embed_manifest(job, run.report()) + std::string(8 << 10, ' ');
    file.write(0, draft.data(), std::ssize(draft));
    write_embedding(source, job.output);
    run.report().output = describe_file(job.output);
    run.report().write_seconds = run.lap();
    const std::string text = embed_manifest(job, run.report());
    file.write(0, text.data(), std::ssize(text));
    file.resize(std::ssize(text));
  });
}

EmbeddingSource source_of(const InputGraph& graph, std::int64_t dim, VectorSource vectors = {}) {
  return {graph.num_own(), dim, graph.is_bipartite(),
          [&](std::int64_t begin, std::int64_t end) { return graph.ids(begin, end); },
          std::move(vectors)};
}

void inspect(const EmbedJob& job, const EmbedReport& report, const InputGraph& whole,
             const InputGraph& graph, const TallMatrix& vectors) {
  const auto with = [&](const VectorSource& rows) {
    const auto degrees = [&](std::int64_t begin, std::int64_t end) {
      return whole.degrees(begin, end);
    };
    job.inspect(source_of(whole, report.settings.dim, rows), degrees, report);
  };
  if (graph.ranks().size() > 1) return serve_vectors(graph, vectors, with);
  with([&](std::int64_t begin, std::int64_t end) { return vectors.rows(begin, end); });
}

void run_stages(const EmbedJob& job, EmbedRun& run, ScratchFolder& scratch) {
  const Ranks& ranks = scratch.ranks();
  const std::int64_t dim = run.report().settings.dim;
  InputGraph whole = read_input(job, scratch);  // NOLINT(*const-correctness): as `graph`
  run.describe(whole);
  run.report().resumed = scratch.is_resumed();
  if (scratch.is_resumed() && job.on_warning) {
    job.on_warning("resuming the unfinished job in " + scratch.folder().string());
  }
  if (ranks.is_first()) {
    for (std::string& warning : check_embedding_ids(source_of(whole, dim), job.output)) {
      run.warn(std::move(warning));
    }
  }
  std::optional<InputGraph> part;
  InputGraph& graph = ranks.size() > 1 ? part.emplace(own_part(job, run, whole, scratch)) : whole;
  Layout layout = layout_for(job, run, graph);
  layout.folder = scratch.folder();
  const TallMatrix vectors = run.vectors(graph, job.edges, layout, &scratch);

  if (job.memory_limit) trimmed_resident_bytes();
  const EmbeddingSource own = source_of(graph, dim, [&](std::int64_t begin, std::int64_t end) {
    if (job.progress) {
      job.progress("writing", static_cast<double>(begin) / static_cast<double>(graph.num_own()));
    }
    return vectors.rows(begin, end);
  });
  if (part) {
    publish_shards(job, run, graph, own);
  } else {
    write_unsharded(job.output, [&] { write_output(job, run, own); });
  }
  scratch.finish();
  if (job.inspect) inspect(job, run.report(), whole, graph, vectors);
}

}  // namespace

EmbeddingSource EmbeddedGraph::source() const {
  return {ids.size(), vectors.cols(), ids.is_bipartite(),
          [all = ids](std::int64_t begin, std::int64_t end) { return all.slice(begin, end); },
          [all = vectors](std::int64_t begin, std::int64_t end) {
            return all.narrow(0, begin, end - begin);
          }};
}

EmbeddedGraph embed(const Graph& graph, const Ids& ids, const EmbedOptions& options) {
  EmbedRun run(options);
  return embed_in_memory(run, read_input(graph, ids, options));
}

EmbeddedGraph embed(const InputPaths& paths, const EmbedOptions& options) {
  EmbedRun run(options, paths);
  return embed_in_memory(run, read_input(paths, options), paths);
}

EmbeddedGraph embed(EdgeSource& source, const EmbedOptions& options) {
  EmbedRun run(options);
  return embed_in_memory(run, read_input(source, options));
}

EmbedReport run_embed_job(const EmbedJob& job) {
  const Ranks& ranks = world();
  if (ranks.size() > 1) require_method_for_ranks(ranks, job.settings.method);
  EmbedRun run(job, job.edges);
  check_job(job);
  if (ranks.size() > 1) require_shards_writable(ranks, job.output);
  if (job.memory_limit) require_known_memory(run.report().settings);
  ScratchFolder scratch(ranks, ScratchFolder::folder_for(job.output, job.scratch), job.restart,
                        job.checkpoint_seconds);
  scratch.require_shared();
  scratch.identify({{"number of ranks", std::to_string(ranks.size())}});
  scratch.identify(identity_of(job.input, run.report().settings));
  run_stages(job, run, scratch);
  // A network file system cannot remove a folder while any rank has a file open in it.
  ranks.barrier();
  return run.report();
}

EmbedNeeds estimate_embed_job(const EmbedJob& job) {
  require(world().size() == 1, "embed",
          "--dry-run is for one process, and this job has {} ranks; run it without the launcher",
          world().size());
  EmbedRun run(job, job.edges);
  check_job(job);
  require_known_memory(run.report().settings);
  const InputEstimate input = estimate_input(job);
  // The number of ids is itself an estimate.
  GraphSize most = input.size;
  most.num_nodes += most.num_nodes / 20;
  const Needs needs(run.method(), run.report().settings, most, input.id_bytes, job.align_to,
                    job.output);
  const std::int64_t resident = needs.already_resident();
  // The source's buffers take a sixteenth of a limit.
  const std::int64_t least_to_read = (resident + input.needs.least_memory) * 16 / 15;
  std::int64_t disk = needs.scratch_disk(job.memory_limit && needs.in_memory() > *job.memory_limit);
  if (job.memory_limit) disk = input.needs.store_disk + std::max(disk, input.needs.scratch_disk);
  constexpr std::int64_t kMiB = 1 << 20;
  return {
      .size = input.size,
      .memory = std::max(needs.in_memory(), resident + input.needs.memory),
      .least_memory_limit = round_up(std::max(needs.least_limit(), least_to_read), kMiB) + 4 * kMiB,
      .scratch_disk = disk,
      .output_disk = needs.output_disk()};
}

}  // namespace nearhop
