#include <fmt/format.h>
#include <nearhop/datasets/link_split.h>
#include <nearhop/datasets/read_graph.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/graph/store.h>

#include <memory>

#include "command.h"
#include "input_flags.h"

namespace nearhop::cli {
namespace {

struct SplitFlags {
  std::vector<std::string> edges;
  std::string output;
  std::string held_out;
  double share = 0.1;
  std::uint64_t seed = 0;
  InputOptions input;
};

Report run(const SplitFlags& flags) {
  const InputPaths paths(flags.edges.begin(), flags.edges.end());
  require_apart_from_input({flags.output, flags.held_out}, paths, flags.input);
  require_writable(flags.output);
  require_writable(flags.held_out);
  const auto [graph, ids, summary] = read_graph(paths, flags.input);
  print_assumptions(summary);

  const bool has_own_sides = ids.size() != graph.num_dst();
  const LinkSplit split =
      split_links(graph, {.val = 0,
                          .test = flags.share,
                          .negatives = 0,
                          .kind = has_own_sides ? LinkKind::kBipartite : LinkKind::kUndirected,
                          .seed = flags.seed});
  const std::int64_t num_kept = split.train.src.numel();
  const std::int64_t num_held_out = split.test.src.numel();
  require(num_held_out > 0, "split", "a share of {} of the {} joined pairs is less than one",
          flags.share, num_kept);
  const NodeCounts counts(graph.num_src(), graph.num_dst());
  save_graph(split.graph, flags.output, ids);
  save_graph(Graph::from_edges(split.test.src, split.test.dst, counts), flags.held_out, ids);
  return {{{"path", flags.output},
           {"held_out", flags.held_out},
           {"num_nodes", ids.size()},
           {"num_links_kept", num_kept},
           {"num_links_held_out", num_held_out},
           {"input", input_json(summary)}},
          fmt::format("wrote {} links to {}, and {} held out to {}\n", with_commas(num_kept),
                      flags.output, with_commas(num_held_out), flags.held_out)};
}

}  // namespace

Command add_split(CLI::App& parent) {
  const auto flags = std::make_shared<SplitFlags>();
  CLI::App& app = *parent.add_subcommand("split", "Hold links out, to evaluate an embedding on");
  app.footer("Example:\n  nearhop split edges.csv -o train.nhg --held-out test.nhg");
  app.add_option("EDGES", flags->edges, "Files or folders of edges, or - for standard input")
      ->required();
  app.add_option("-o,--output", flags->output, "The graph store of the edges to embed")
      ->required()
      ->check(file_name());
  app.add_option("--held-out", flags->held_out, "The graph store of the others")
      ->required()
      ->check(file_name());
  app.add_option("--share", flags->share, "Of the joined pairs, to hold out")
      ->transform(real_number(0, 0.99))
      ->capture_default_str();
  add_seed(app, flags->seed);
  add_input_flags(app, flags->input);
  return {&app, [flags] { return run(*flags); }};
}

}  // namespace nearhop::cli
