#include "embed_page.h"

#include <fmt/format.h>
#include <nearhop/jobs/evaluate/overview.h>

#include <cmath>

#include "../command.h"
#include "../progress.h"
#include "charts.h"

namespace nearhop::cli {
namespace {

std::string name_of(const MappedNode& node, bool is_bipartite) {
  return is_bipartite ? fmt::format("{} {}", kSideNames.at(static_cast<int>(node.side)), node.id)
                      : node.id;
}

void add_map(Page& page, const Overview& overview, const EmbedReport& report) {
  const std::vector<MappedNode>& sample = overview.sample;
  if (sample.empty()) return;
  const std::int64_t num_named = sample.size() <= 100 ? 100 : Overview::kHubs;
  std::vector<Dot> dots;
  dots.reserve(sample.size());
  for (const MappedNode& node : sample) {
    dots.push_back(
        {.place = node.place,
         .size =
             std::sqrt(static_cast<double>(node.degree) / static_cast<double>(sample[0].degree)),
         .color = static_cast<int>(node.side),
         .hint = fmt::format("degree {}: {}", node.degree, name_of(node, report.bipartite)),
         .name = std::ssize(dots) < num_named ? node.id : ""});
  }
  page.add_card(
      "Map",
      fmt::format("{} of the {} nodes, each placed near those whose vectors are most like "
                  "its own. Distances between clusters mean little. Larger dots have more "
                  "edges{}; point at one for its id.",
                  with_commas(std::ssize(sample)), with_commas(report.size.num_nodes),
                  report.bipartite ? ", and targets are orange" : ""),
      scatter_chart(dots), true);
}

void add_degrees(Page& page, const Overview& overview, const EmbedReport& report) {
  std::vector<Bar> bars;
  for (const std::int64_t count : overview.degree_counts) {
    const std::int64_t end = std::int64_t{1} << bars.size();
    const std::string least = with_commas(end / 2);
    bars.push_back({least, static_cast<double>(count),
                    fmt::format("{} nodes of degree {}{}", with_commas(count), least,
                                end > 2 ? " to " + with_commas(end - 1) : "")});
  }
  const std::string_view degree = report.size.directed ? "in-degree" : "degree";
  page.add_card("Degrees", fmt::format("Nodes by {}; each bar ends where the next begins.", degree),
                bar_chart(bars, degree));
  Facts hubs;
  for (const MappedNode& node : overview.sample) {
    if (std::ssize(hubs) == Overview::kHubs) break;
    hubs.emplace_back(name_of(node, report.bipartite), with_commas(node.degree));
  }
  page.add_card("Hubs", fmt::format("The nodes of greatest {}.", degree), fact_table(hubs));
}

void add_drift(Page& page, const Drift& drift) {
  constexpr double kBinWidth = 2.0 / Drift::kBins;
  std::vector<Bar> bars;
  for (const std::int64_t count : drift.histogram) {
    const double low = kBinWidth * static_cast<double>(bars.size());
    bars.push_back(
        {fmt::format("{:.2f}", low), static_cast<double>(count),
         fmt::format("{} ids moved {:.2f} to {:.2f}", with_commas(count), low, low + kBinWidth)});
  }
  while (bars.size() > 10 && bars.back().value == 0) bars.pop_back();
  page.add_card(
      "Drift",
      fmt::format("Of the {} ids shared with {}: median {:.3f}, 95th percentile {:.3f}. "
                  "Before aligning, the mean was {:.3f}. {} ids are new, and {} are gone.",
                  with_commas(drift.shared), drift.previous.path, drift.median, drift.p95,
                  drift.mean_unaligned, with_commas(drift.added), with_commas(drift.removed)),
      bar_chart(bars, "1 - cosine"));
  Facts moved;
  for (const auto& [id, by] : drift.most_moved) moved.emplace_back(id, fmt::format("{:.3f}", by));
  page.add_card("Moved most", "1 - cosine with the earlier vector.", fact_table(moved));
}

Facts input_facts(const EmbedReport& report) {
  const auto yes_or_no = [](bool holds) { return holds ? "yes" : "no"; };
  const std::vector<InputFile>& files = report.input.files;
  return {{"files", files.size() == 1 ? files[0].path : with_commas(std::ssize(files))},
          {"rows", with_commas(report.input.rows)},
          {"rejected rows", with_commas(report.input.rejected_rows)},
          {"merged rows", with_commas(report.counts.merged_rows)},
          {"self loops", with_commas(report.counts.self_loops)},
          {"directed", yes_or_no(report.size.directed)},
          {"weighted", yes_or_no(report.size.weighted)},
          {"bipartite", yes_or_no(report.bipartite)}};
}

Facts setting_facts(const MethodSettings& settings) {
  Facts facts{{"method", settings.method},
              {"dim", std::to_string(settings.dim)},
              {"seed", std::to_string(settings.seed)},
              {"device", to_string(settings.device)}};
  for (const auto& [name, value] : settings.numbers) {
    facts.emplace_back(name, fmt::format("{}", value));
  }
  for (const auto& [name, path] : settings.files) {
    if (!path.empty()) facts.emplace_back(name, path.string());
  }
  return facts;
}

void add_notes(Page& page, const EmbedReport& report) {
  constexpr std::size_t kMaxNotes = 20;
  std::vector<std::string> notes = report.warnings;
  notes.insert(notes.end(), report.input.assumptions.begin(), report.input.assumptions.end());
  if (notes.empty()) return;
  std::string items;
  for (std::size_t i = 0; i < std::min(notes.size(), kMaxNotes); ++i) {
    items += fmt::format("<li>{}</li>\n", escaped(notes[i], 600));
  }
  page.add_card("Warnings and assumptions",
                notes.size() > kMaxNotes ? "The manifest has more of them." : "",
                {"<ul>" + items + "</ul>"}, true);
}

}  // namespace

void write_embed_page(const std::filesystem::path& path, const EmbeddingSource& embedding,
                      const DegreeSource& degrees, const EmbedReport& report) {
  Facts headlines{{"Nodes", with_commas(report.size.num_nodes)},
                  {"Edges", with_commas(report.counts.pairs())},
                  {"Dimensions", with_commas(embedding.dim)},
                  {"Time", format_seconds(report.seconds())}};
  if (report.drift) headlines.emplace_back("Mean drift", fmt::format("{:.3f}", report.drift->mean));
  Page page(std::filesystem::path(report.output.path).filename().string(),
            fmt::format("An embedding by {}.", report.settings.method), headlines);
  const Overview overview = overview_of(embedding, degrees);
  add_notes(page, report);
  add_map(page, overview, report);
  add_degrees(page, overview, report);
  if (report.drift) add_drift(page, *report.drift);
  page.add_card("Input", "", fact_table(input_facts(report)));
  page.add_card("Settings", "", fact_table(setting_facts(report.settings)));
  page.write(path);
}

}  // namespace nearhop::cli
