#include <nearhop/datasets/node_labels.h>
#include <nearhop/datasets/table/reader.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/ids.h>

#include <map>

namespace nearhop {
namespace {

// Labels are often typed by hand.
void tell_of_near_twins(const std::string& name, NodeLabels& labels) {
  std::map<std::string, std::string_view> seen;
  for (const std::string& label : labels.classes) {
    const auto [twin, is_new] =
        seen.emplace(lower_case(label.substr(0, label.find_last_not_of(". ") + 1)), label);
    if (is_new) continue;
    labels.summary.assumptions.push_back(fmt::format("{}: {} and {} were taken as different labels",
                                                     name, excerpt(twin->second), excerpt(label)));
    return;
  }
}

}  // namespace

NodeLabels read_labels(const std::filesystem::path& path, const InputOptions& options) {
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  table::Reader reader({table::Kind::kLabels, options}, InputPaths{path});
  std::vector<Pairs> by_worker(kMaxThreads);
  const auto collect = [&](const table::Rows& rows, std::int64_t /*sequence*/, int worker) {
    for (std::size_t i = 0; i < rows.first.size(); ++i)
      by_worker[worker].emplace_back(rows.first[i], rows.second[i]);
  };
  while (reader.read_round(collect)) {
  }
  Pairs pairs;
  for (Pairs& part : by_worker) std::ranges::move(part, std::back_inserter(pairs));

  // Among numbers, NA is no label. Among words it may be a region.
  const bool are_numbers = std::ranges::all_of(pairs, [](const auto& pair) {
    return means_missing(pair.second) || parse_number(pair.second);
  });
  std::erase_if(pairs, [&](const auto& pair) {
    return pair.second.empty() || (are_numbers && means_missing(pair.second));
  });
  require<FileError>(!pairs.empty(), path.string(), "no row has a label");
  std::ranges::sort(pairs, [](const auto& a, const auto& b) {
    return a.first != b.first ? id_precedes(a.first, b.first) : id_precedes(a.second, b.second);
  });
  pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());

  NodeLabels result;
  result.summary = reader.summary();
  std::map<std::string_view, std::int32_t, decltype(&id_precedes)> numbers(id_precedes);
  for (const auto& [id, label] : pairs) numbers.emplace(label, 0);
  for (auto& [label, number] : numbers) {
    number = static_cast<std::int32_t>(result.classes.size());
    result.classes.emplace_back(label);
  }
  for (const auto& [id, label] : pairs) {
    if (result.ids.empty() || result.ids.back() != id) {
      result.ids.push_back(id);
      result.offsets.push_back(std::ssize(result.labels));
    }
    result.labels.push_back(numbers.at(label));
  }
  result.offsets.push_back(std::ssize(result.labels));
  tell_of_near_twins(path.string(), result);
  return result;
}

}  // namespace nearhop
