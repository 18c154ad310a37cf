#include "train_page.h"

#include <fmt/format.h>
#include <nearhop/jobs/evaluate/confusion.h>

#include <numeric>

#include "../progress.h"
#include "../train_report.h"
#include "charts.h"

namespace nearhop::cli {
namespace {

constexpr std::int64_t kMaxClasses = 20;
constexpr std::array kPartNames{"training", "validation", "test"};

Html matrix_of(const Confusion& confusion) {
  std::vector<std::string> names = confusion.classes;
  if (confusion.num_others > 0) names.push_back(fmt::format("{} others", confusion.num_others));
  std::string head;
  std::string body;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string name = escaped(names[i], 32);
    head += fmt::format("<th><span{}>{}</span></th>", name.size() > 4 ? " class=long" : "", name);
    const std::vector<std::int64_t>& counts = confusion.counts[i];
    const auto total = static_cast<double>(std::reduce(counts.begin(), counts.end()));
    body += fmt::format("<tr><th>{}</th>", name);
    for (std::size_t j = 0; j < counts.size(); ++j) {
      const double share = static_cast<double>(counts[j]) / std::max(total, 1.0);
      body += counts[j] == 0 ? "<td style='background:#8881'></td>"
                             : fmt::format("<td style='background:rgba({},{:.2f})'>{}</td>",
                                           i == j ? "60,130,240" : "240,125,30", 0.1 + 0.6 * share,
                                           with_commas(counts[j]));
    }
    const double recall = 100 * static_cast<double>(counts[i]) / std::max(total, 1.0);
    // Two different classes among the others would count as agreeing.
    const bool has_recall = total > 0 && i < confusion.classes.size();
    body += fmt::format("<th>{}</th></tr>\n", has_recall ? fmt::format("{:.0f}%", recall) : "");
  }
  return {fmt::format(
      "<table class=matrix><thead><tr><th></th>{}<th>recall</th></tr></thead>\n{}</table>", head,
      body)};
}

void add_curves(Page& page, const TrainResult& result) {
  Curve loss{"training"};
  Curve val_loss{"validation"};
  Curve val_score{"validation"};
  for (const EpochReport& report : result.history) {
    const auto epoch = static_cast<double>(report.epoch);
    loss.points.push_back({epoch, report.loss});
    if (report.val_loss) val_loss.points.push_back({epoch, *report.val_loss});
    if (report.val_score) val_score.points.push_back({epoch, *report.val_score});
  }
  const std::string note = fmt::format("The dashed line is epoch {}, whose weights were kept.",
                                       with_commas(result.best_epoch));
  page.add_card("Loss", note, line_chart({loss, val_loss}, "epoch", result.best_epoch));
  if (val_score.points.empty() || result.metric == Metric::kLoss) return;
  page.add_card(fmt::format("Validation {}", name_of(result.metric)), note,
                line_chart({{}, val_score}, "epoch", result.best_epoch));
}

Html score_table(const TrainResult& result) {
  std::string rows = "<tr><th></th><td>training</td><td>validation</td><td>test</td></tr>\n";
  for (const std::string_view name : kMetricNames) {
    const Metric metric = parse_metric(name);
    if (!result.train[metric] && !result.val[metric] && !result.test[metric]) continue;
    rows += fmt::format("<tr><th>{}</th><td>{}</td><td>{}</td><td>{}</td></tr>\n", name,
                        format_score(metric, result.train[metric]),
                        format_score(metric, result.val[metric]),
                        format_score(metric, result.test[metric]));
  }
  return {"<table class=facts>\n" + rows + "</table>"};
}

}  // namespace

void write_train_page(const std::filesystem::path& path, const std::string& source,
                      const Data& data, const TrainedModel& trained, const Settings& settings) {
  const auto confusion = confusion_of(*trained.model, data, kMaxClasses, world());
  if (!world().is_first()) return;
  const TrainResult& result = trained.result;
  const auto setting = [&](std::string_view name) {
    return to_string(std::ranges::find(settings, name, &Settings::value_type::first)->second);
  };
  const std::string_view metric = name_of(result.metric);
  Page page(
      fmt::format("{} on {}", setting("model"), source), describe(data, setting("task")),
      {{fmt::format("Test {}", metric), format_score(result.metric, result.test[result.metric])},
       {fmt::format("Validation {}", metric),
        format_score(result.metric, result.val[result.metric])},
       {"Best epoch", fmt::format("{} of {}", result.best_epoch, result.epochs_run)},
       {"Each epoch", format_seconds(result.epoch_seconds)},
       {"Parameters", with_commas(trained.model->num_parameters())}});
  add_curves(page, result);
  if (confusion) {
    page.add_card("Confusion matrix",
                  fmt::format("On the {} set. A row is a true class, and a column a prediction.",
                              kPartNames.at(static_cast<int>(confusion->part))),
                  matrix_of(*confusion), true);
  }
  page.add_card("Scores", "At the best epoch.", score_table(result));
  std::string flags;
  for (const auto& one : settings) {
    flags += fmt::format("<span style='white-space:pre'>{}</span><wbr>", escaped(as_flags({one})));
  }
  page.add_card("Settings", "As flags of nearhop train.", {"<code>" + flags + "</code>"});
  page.write(path);
}

}  // namespace nearhop::cli
