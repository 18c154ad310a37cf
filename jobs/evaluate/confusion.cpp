#include <nearhop/jobs/evaluate/confusion.h>
#include <nearhop/jobs/predict.h>

#include <numeric>

namespace nearhop {
namespace {

template <class Labelled>
Confusion count(const Tensor& probabilities, const Labelled& data,
                const std::vector<std::string>& names, std::int64_t max_classes,
                const Ranks& holders) {
  const auto add_up = [&](std::vector<std::int64_t>& counts) {
    counts = holders.all_reduce(Tensor::of(counts)).to_vector<std::int64_t>();
  };
  Confusion result;
  std::vector<std::int64_t> rows;
  for (const auto& [part, mask] :
       {std::pair(Part::kTest, &data.test), {Part::kVal, &data.val}, {Part::kTrain, &data.train}}) {
    if (holders.all_reduce(count_selected(*mask)) == 0) continue;
    result.part = part;
    rows = selected_rows(*mask);
    break;
  }
  const auto truth = data.y.template to_vector<std::int64_t>();
  const std::int64_t num_classes = probabilities.cols();
  std::vector<std::int64_t> sizes(num_classes);
  for (const std::int64_t row : rows) ++sizes[truth[row]];
  add_up(sizes);
  std::vector<std::int64_t> shown(num_classes);
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](std::int64_t label) { return sizes[label]; });
  shown.resize(std::min(num_classes, max_classes));
  std::ranges::sort(shown);

  std::vector<std::size_t> place(num_classes, shown.size());
  for (const std::int64_t label : shown) {
    place[label] = result.classes.size();
    result.classes.push_back(names.empty() ? std::to_string(label) : names[label]);
  }
  result.num_others = num_classes - std::ssize(shown);
  const std::size_t size = shown.size() + (result.num_others > 0 ? 1 : 0);
  result.counts.assign(size, std::vector<std::int64_t>(size));
  for (const std::int64_t row : rows) {
    const std::span own(probabilities.matrix().row<float>(row), num_classes);
    ++result.counts[place[truth[row]]][place[std::ranges::max_element(own) - own.begin()]];
  }
  std::ranges::for_each(result.counts, add_up);
  return result;
}

}  // namespace

std::optional<Confusion> confusion_of(const Model& model, const Data& data,
                                      std::int64_t max_classes, const Ranks& ranks) {
  if (model.task().outputs != OutputKind::kClasses) return {};
  const Table table = predict(model, data);
  const Tensor& probabilities = std::ranges::find(table, "probability", &Field::name)->values;
  const std::vector<std::string>& names = model.task().class_labels;
  if (const auto* const graphs = std::get_if<GraphCollection>(&data)) {
    return count(probabilities, *graphs, names, max_classes, alone());
  }
  const auto& nodes = std::get<Dataset>(data);
  return count(probabilities, nodes, names, max_classes, nodes.graph.is_part() ? ranks : alone());
}

}  // namespace nearhop
