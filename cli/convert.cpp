#include <fmt/format.h>
#include <nearhop/datasets/build_graph.h>
#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/datasets/read_graph.h>
#include <nearhop/datasets/whole_graph.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/resident.h>
#include <nearhop/jobs/ranks/shards.h>

#include <fstream>
#include <iostream>
#include <memory>

#include "input_flags.h"
#include "progress.h"

namespace nearhop::cli {
namespace {

struct ConvertFlags {
  std::vector<std::string> inputs;
  std::string output;
  InputOptions input;
  bool merge = false;
  std::optional<std::int64_t> memory_limit;
  std::string scratch;
};

Pairing pairing_for(const ConvertFlags& flags) {
  if (!flags.input.directed.value_or(true)) return Pairing::kUndirected;
  return flags.merge ? Pairing::kDirected : Pairing::kAsGiven;
}

void require_read_within(std::optional<std::int64_t> limit, InputFormat format) {
  if (!limit) return;
  const std::int64_t peak = peak_resident_bytes();
  require<OutOfMemory>(peak <= *limit, "memory limit",
                       "input in the {} format is read whole, which took {}; a table of edges is "
                       "read within any limit",
                       to_string(format), format_bytes(static_cast<double>(peak)));
}

StoreInfo convert(const InputPaths& paths, const ConvertFlags& flags, InputSummary& summary) {
  StageProgress progress;
  const StoreOptions options{pairing_for(flags), flags.memory_limit, flags.scratch,
                             std::ref(progress)};
  const InputFormat format = input_format(paths);
  if (format == InputFormat::kGraphStore && !flags.input.bipartite && flags.input.weight.empty()) {
    require_no_table_options(paths[0], flags.input);
    const GraphStore source(paths[0]);
    summary = {.files = {describe_file(paths[0])}, .rows = source.info().num_edges};
    return build_store(source, flags.output, options);
  }
  // Rows of text could not keep a matrix's shape, or its weights in float64.
  if (format != InputFormat::kTable && options.pairing == Pairing::kAsGiven) {
    const NamedGraph named = read_graph(paths, flags.input);
    summary = named.summary;
    require_read_within(flags.memory_limit, format);
    return save_graph(named.graph, flags.output, named.ids);
  }
  InputOptions input = flags.input;
  input.buffer_bytes = std::min(input.buffer_bytes, flags.memory_limit.value_or(kNoLimit) / 8);
  EdgeSource source(paths, input);
  if (format != InputFormat::kTable) require_read_within(flags.memory_limit, format);
  const StoreInfo info = build_store(source, flags.output, options);
  summary = source.summary();
  return info;
}

// The file gets a manifest of its own, so that `evaluate` still knows what was embedded.
Report merge_embedding(const ConvertFlags& flags) {
  const std::filesystem::path from = embedding_name(flags.inputs[0]);
  const std::filesystem::path manifest = manifest_path(flags.output);
  require(!flags.memory_limit, "convert",
          "--memory-limit is for edges, and {} is an embedding, whose ids are held in memory",
          from.string());
  Json json = Json::parse(std::ifstream(manifest_path(from)));
  // A prediction's fields would pass for the numbers of a vector.
  require<FileError>(json.contains("input"), from.string(),
                     "expected the shards of 'embed', found those of another command");
  require_apart_from_input({flags.output, manifest}, embedding_files(from), {});
  require_writable(manifest);
  const std::filesystem::path beside = std::filesystem::absolute(flags.output).parent_path();
  MergedShards merged;
  InputFile file;
  write_unsharded(flags.output, [&] {
    merged =
        merge_shards(from, flags.output, flags.scratch.empty() ? beside.string() : flags.scratch);
    file = describe_file(flags.output);
    json["output"] = {{"path", file.path}, {"bytes", file.bytes}, {"hash", file.hash}};
    json.erase("shards");
    const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
    write_atomically(manifest, [&](const std::filesystem::path& temporary) {
      File::create(temporary, manifest.string()).write(0, text.data(), std::ssize(text));
    });
  });
  for (const std::string& warning : merged.warnings) {
    std::cerr << "nearhop: warning: " << warning << '\n';
  }
  return {json, fmt::format("wrote {} ({}): {} vectors of {}, from the shards of {}\n", file.path,
                            format_bytes(static_cast<double>(file.bytes)), with_commas(merged.rows),
                            merged.dim, from.string())};
}

Report run(const ConvertFlags& flags) {
  if (flags.inputs.size() == 1 && find_shards(flags.inputs[0])) return merge_embedding(flags);
  const InputPaths paths(flags.inputs.begin(), flags.inputs.end());
  require_writable(flags.output);
  require_apart_from_input({flags.output}, paths, flags.input);
  remove_unfinished_writes(flags.output);
  InputSummary summary;
  const StoreInfo info = convert(paths, flags, summary);
  print_assumptions(summary);
  const EdgeCounts& counts = info.counts;
  return {
      {{"path", flags.output},
       {"num_nodes", info.num_ids},
       {"num_edges", info.num_edges},
       {"pairing", to_string(info.pairing)},
       {"weighted", info.is_weighted},
       {"bipartite", info.is_bipartite},
       {"rows", counts.rows},
       {"merged_rows", counts.merged_rows},
       {"self_loops", counts.self_loops},
       {"lists_both_directions", counts.lists_both_directions},
       {"bytes", info.file_bytes},
       {"checksum", fmt::format("{:016x}", info.checksum)},
       {"input", input_json(summary)}},
      fmt::format("wrote {} ({}): {} nodes, {} stored edges, {}\n"
                  "from {} rows: {} merged, {} self loops{}\n",
                  flags.output, format_bytes(static_cast<double>(info.file_bytes)),
                  with_commas(info.num_ids), with_commas(info.num_edges), to_string(info.pairing),
                  with_commas(counts.rows), with_commas(counts.merged_rows),
                  with_commas(counts.self_loops),
                  counts.lists_both_directions ? "; each edge was listed in both directions" : "")};
}

}  // namespace

Command add_convert(CLI::App& parent) {
  const auto flags = std::make_shared<ConvertFlags>();
  CLI::App& app = *parent.add_subcommand(
      "convert", "Write edge files as a graph store, or the shards of an embedding as one file");
  app.footer("Example:\n  nearhop convert edges/ -o graph.nhg --undirected --memory-limit 2G");
  app.add_option("EDGES", flags->inputs, "Edge files, folders of them, or - for standard input")
      ->required()
      ->check(file_name());
  app.add_option("-o,--output", flags->output, "The store, or the embedding, to write")
      ->required()
      ->check(file_name());
  add_input_flags(app, flags->input);
  app.add_flag("--merge", flags->merge,
               "Keep one edge for a repeated pair, adding its weights, as --undirected does");
  app.add_option("--memory-limit", flags->memory_limit,
                 "For the whole process, such as 4G; the rest goes to disk")
      ->transform(byte_count())
      ->type_name("SIZE");
  app.add_option("--scratch", flags->scratch, "Where on disk; the store's folder if left out")
      ->check(CLI::ExistingDirectory);
  return {&app, [flags] { return run(*flags); }};
}

}  // namespace nearhop::cli
