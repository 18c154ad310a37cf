#include <nearhop/datasets/partition_file.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>

#include <memory>

#include "command.h"

namespace nearhop::cli {
namespace {

struct PartitionFlags {
  std::string store;
  std::string output;
  int parts = 0;
};

Report run(const PartitionFlags& flags) {
  namespace fs = std::filesystem;
  require<FileError>(!fs::exists(flags.store) || is_graph_store(flags.store), flags.store,
                     "expected a graph store; make one with 'nearhop convert', or give a job "
                     "--partition FILE, where it then saves its own");
  if (!flags.output.empty()) {
    std::error_code ignored;
    require(!fs::equivalent(flags.store, flags.output, ignored), flags.output,
            "the output would replace the input");
    require_writable(flags.output);
  }
  const RowBlocks graph(GraphStore(flags.store));
  const Partition partition = partition_graph(graph, flags.parts);
  if (!flags.output.empty()) save_partition(partition, graph, flags.output);

  Json parts = Json::array();
  std::string text =
      fmt::format("{:>5} {:>14} {:>16} {:>16} {:>14}\n", "part", "nodes", "edges", "cut", "ghosts");
  PartSize all;
  for (const PartSize& size : measure_parts(graph, partition)) {
    text +=
        fmt::format("{:>5} {:>14} {:>16} {:>16} {:>14}\n", parts.size(), with_commas(size.nodes),
                    with_commas(size.edges), with_commas(size.cut_edges), with_commas(size.ghosts));
    parts.push_back({{"nodes", size.nodes},
                     {"edges", size.edges},
                     {"cut_edges", size.cut_edges},
                     {"ghosts", size.ghosts}});
    all.cut_edges += size.cut_edges;
    all.ghosts += size.ghosts;
  }
  text += fmt::format("{} of {} edges are cut, and each product exchanges {} rows\n",
                      with_commas(all.cut_edges), with_commas(graph.num_edges()),
                      with_commas(all.ghosts));
  if (!flags.output.empty()) text += fmt::format("wrote {}\n", flags.output);
  return {{{"path", flags.output.empty() ? Json() : Json(flags.output)},
           {"num_nodes", graph.num_nodes()},
           {"num_edges", graph.num_edges()},
           {"cut_edges", all.cut_edges},
           {"ghosts", all.ghosts},
           {"parts", parts}},
          text};
}

}  // namespace

Command add_partition(CLI::App& parent) {
  const auto flags = std::make_shared<PartitionFlags>();
  CLI::App& app = *parent.add_subcommand("partition", "Divide a graph store among MPI ranks");
  app.footer("Example:\n  nearhop partition graph.nhg --parts 4 -o graph.parts");
  app.add_option("STORE", flags->store, "A graph store")->required()->check(file_name());
  app.add_option("--parts", flags->parts, "One for each rank")
      ->required()
      ->transform(whole_number(1, kMaxParts));
  app.add_option("-o,--output", flags->output, "Where to keep it, for a job's --partition")
      ->check(file_name());
  return {&app, [flags] { return run(*flags); }};
}

}  // namespace nearhop::cli
