#include <fmt/format.h>
#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/evaluate/embedded_edges.h>
#include <nearhop/jobs/evaluate/evaluate.h>

#include <iostream>
#include <memory>

#include "command.h"
#include "files.h"
#include "input_flags.h"

namespace nearhop::cli {
namespace {

struct EvaluateFlags {
  std::string embedding;
  std::string labels;
  InputOptions label_input;
  LabelOptions classifying;
  std::vector<std::string> edges;
  std::vector<std::string> held_out;
  InputOptions input;
  std::vector<std::string> ids;
  std::int64_t top = 10;
  std::string side = "source";
  /// By the score's key in the report.
  std::map<std::string, double> least;
};

Side side_of(const EvaluateFlags& flags) {
  return parse_enum<Side>("--side", kSideNames, flags.side);
}

void add_label_scores(const EvaluateFlags& flags, const IdVectors& embedding, Report& report) {
  const NodeLabels labels = read_labels(flags.labels, flags.label_input);
  print_assumptions(labels.summary);
  LabelOptions options = flags.classifying;
  options.side = side_of(flags);
  const LabelScores scores = score_labels(embedding, labels, options);
  report.json.update({{"micro_f1", scores.micro_f1},
                      {"macro_f1", scores.macro_f1},
                      {"baseline_micro_f1", scores.baseline_micro_f1},
                      {"num_labelled", scores.num_nodes},
                      {"num_labelled_without_vector", scores.num_missing},
                      {"num_classes", scores.num_classes}});
  report.text += fmt::format(
      "micro-F1 {:.4f}, macro-F1 {:.4f}  (the commonest labels get micro-F1 {:.4f})\n"
      "  {} nodes, {} classes; the mean of {} splits that train on {:g}%\n",
      scores.micro_f1, scores.macro_f1, scores.baseline_micro_f1, with_commas(scores.num_nodes),
      with_commas(scores.num_classes), options.splits, 100 * options.train_share);
  if (scores.num_missing == 0) return;
  report.text += fmt::format("  left out: {} labelled ids that have no vector\n",
                             with_commas(scores.num_missing));
}

void add_link_scores(const EvaluateFlags& flags, const IdVectors& embedding, Report& report) {
  InputOptions options = flags.input;
  options.bipartite = options.bipartite || !embedding.sides.empty();
  const EmbeddedEdges seen =
      read_embedded_edges(flags.embedding, {flags.edges.begin(), flags.edges.end()}, options);
  for (const InputFile& file : seen.graph.summary.files)
    require_apart(options.rejects, {file.path});
  print_assumptions(seen.graph.summary);
  if (!seen.is_verified) {
    std::cerr << "nearhop: warning: no manifest describes " << flags.embedding
              << ", so it is taken on trust that it saw no edges but those of --edges\n";
  }
  const NamedGraph held_out = read_links({flags.held_out.begin(), flags.held_out.end()}, options);
  print_assumptions(held_out.summary);
  const LinkScores scores = score_links(embedding, seen.graph, held_out, flags.classifying.seed);
  report.json.update({{"auc", scores.auc},
                      {"degree_auc", scores.degree_auc},
                      {"num_links", scores.num_links},
                      {"num_links_seen", scores.num_seen},
                      {"num_links_unknown", scores.num_unknown},
                      {"edges_verified", seen.is_verified}});
  report.text += fmt::format("link AUC {:.4f}  (degrees alone get {:.4f})\n  {} held-out links\n",
                             scores.auc, scores.degree_auc, with_commas(scores.num_links));
  if (scores.num_seen + scores.num_unknown == 0) return;
  report.text +=
      fmt::format("  left out: {} that the embedding saw, and {} with an id that it lacks\n",
                  with_commas(scores.num_seen), with_commas(scores.num_unknown));
}

void add_neighbors(const EvaluateFlags& flags, const IdVectors& embedding, Report& report) {
  for (const std::string& id : flags.ids) {
    Json& list = report.json["neighbors"][id] = Json::array();
    report.text += fmt::format("nearest to {}, by cosine:\n", id);
    for (const auto& [row, cosine] : nearest_neighbors(embedding, id, flags.top, side_of(flags))) {
      list.push_back({{"id", embedding.ids[row]}, {"cosine", cosine}});
      report.text += fmt::format("  {:7.4f}  ", cosine);
      if (!embedding.sides.empty()) {
        const std::string_view side = kSideNames.at(static_cast<int>(embedding.sides[row]));
        list.back()["side"] = side;
        report.text += fmt::format("{}  ", side);
      }
      report.text += embedding.ids[row] + '\n';
    }
  }
}

Report run(const EvaluateFlags& flags) {
  require(!flags.labels.empty() || !flags.held_out.empty() || !flags.ids.empty(), "evaluate",
          "give at least one of --labels, --held-out and --neighbors");
  InputPaths inputs = embedding_files(flags.embedding);
  if (!flags.labels.empty()) inputs.emplace_back(flags.labels);
  inputs.insert(inputs.end(), flags.edges.begin(), flags.edges.end());
  inputs.insert(inputs.end(), flags.held_out.begin(), flags.held_out.end());
  require_apart_from_input({}, inputs, flags.input);

  const IdVectors embedding = read_embedding(flags.embedding);
  Report report{{{"num_nodes", embedding.ids.size()}, {"dim", embedding.vectors.cols()}}, ""};
  if (!flags.labels.empty()) add_label_scores(flags, embedding, report);
  if (!flags.held_out.empty()) add_link_scores(flags, embedding, report);
  add_neighbors(flags, embedding, report);
  for (const auto& [key, least] : flags.least) {
    const double score = report.json.at(key);
    const bool passes = score >= least;
    report.json["passed"] = passes && report.json.value("passed", true);
    report.text += fmt::format("{}: {} {:.4f} is {} {}\n", passes ? "passed" : "FAILED", key, score,
                               passes ? "at least" : "below", least);
  }
  return report;
}

void add_threshold(CLI::App& app, EvaluateFlags& flags, const std::string& key,
                   CLI::Option* needed) {
  std::string name = "--min-" + key;
  std::ranges::replace(name, '_', '-');
  app.add_option_function<double>(
         name, [&flags, key](double least) { flags.least[key] = least; },
         "Exit with status 1 if that score is lower")
      ->transform(real_number(0, 1))
      ->needs(needed);
}

}  // namespace

Command add_evaluate(CLI::App& parent) {
  const auto flags = std::make_shared<EvaluateFlags>();
  CLI::App& app = *parent.add_subcommand("evaluate", "Score an embedding, or list neighbours");
  app.footer(
      "Examples:\n  nearhop evaluate vectors.npz --labels labels.csv --min-micro-f1 0.35\n"
      "  nearhop split edges.csv -o train.nhg --held-out test.nhg\n"
      "  nearhop embed train.nhg -o vectors.npz && nearhop evaluate vectors.npz --held-out "
      "test.nhg");
  app.add_option("EMBEDDING", flags->embedding, "An .npz, .parquet, .txt or .csv file of vectors")
      ->required();
  app.add_option("--side", flags->side, "If it is bipartite: the side that labels and ids are on")
      ->check(CLI::IsMember({"source", "target"}))
      ->capture_default_str();
  add_seed(app, flags->classifying.seed);

  app.option_defaults()->group("Labels");
  CLI::Option* const labels =
      app.add_option("--labels", flags->labels, "Rows of id and label; an id may have several")
          ->check(file_name());
  app.add_option("--id-column", flags->label_input.source, "By name, or by position from 1")
      ->needs(labels);
  app.add_option("--label-column", flags->label_input.target, "Likewise")->needs(labels);
  app.add_flag_function(
         "--labels-header,!--no-labels-header",
         [flags](std::int64_t votes) { flags->label_input.header = votes > 0; },
         "Whether their first row names the columns")
      ->needs(labels);
  app.add_option("--train-share", flags->classifying.train_share, "Of the labelled nodes")
      ->transform(real_number(0, 1))
      ->capture_default_str()
      ->needs(labels);
  app.add_option("--splits", flags->classifying.splits, "Random splits to take the mean of")
      ->transform(whole_number(1, 1000))
      ->capture_default_str()
      ->needs(labels);
  add_threshold(app, *flags, "micro_f1", labels);
  add_threshold(app, *flags, "macro_f1", labels);

  app.option_defaults()->group("Links");
  CLI::Option* const held_out =
      app.add_option("--held-out", flags->held_out, "Edges to predict: from split, or later ones");
  app.add_option("--edges", flags->edges, "Those that were embedded; by default, the manifest's")
      ->needs(held_out);
  add_threshold(app, *flags, "auc", held_out);

  app.option_defaults()->group("Neighbours");
  CLI::Option* const ids = app.add_option("--neighbors", flags->ids, "List those nearest this id")
                               ->allow_extra_args(false);
  app.add_option("--top", flags->top, "How many")
      ->transform(whole_number(1))
      ->capture_default_str()
      ->needs(ids);
  app.option_defaults()->group("Options");
  add_input_flags(app, flags->input);
  return {&app, [flags] { return run(*flags); }};
}

}  // namespace nearhop::cli
