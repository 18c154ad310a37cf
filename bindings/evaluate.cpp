#include "evaluate.h"

#include <nearhop/datasets/build_graph.h>
#include <nearhop/jobs/evaluate/embedded_edges.h>
#include <nearhop/jobs/evaluate/evaluate.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "embed.h"
#include "input.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using namespace py::literals;

// From a path as bytes, or from ids, vectors, and the number of sources or None.
IdVectors embedding_of(const py::object& given) {
  if (py::isinstance<py::bytes>(given)) {
    return without_gil([path = given.cast<std::string>()] { return read_embedding(path); });
  }
  const auto parts = given.cast<py::tuple>();
  IdVectors embedding{.ids = parts[0].cast<std::vector<std::string>>(),
                      .vectors = borrow(parts[1].cast<py::array>())};
  if (!parts[2].is_none()) {
    const std::size_t count = embedding.ids.size();
    embedding.sides.assign(std::min(parts[2].cast<std::size_t>(), count), Side::kSource);
    embedding.sides.resize(count, Side::kTarget);
  }
  return embedding;
}

// Sorted as a file's are, so that both give the same splits.
NodeLabels labels_of_pairs(const std::vector<std::string>& ids,
                           const std::vector<std::string>& names) {
  const Ids classes = Ids::of(std::vector<std::string_view>(names.begin(), names.end()));
  std::vector<std::pair<std::string_view, NodeId>> pairs(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i)
    pairs[i] = {ids[i], classes.find(names.at(i)).value_or(0)};
  const auto key = [](const auto& pair) { return std::pair(pair.first.size(), pair); };
  if (!std::ranges::is_sorted(pairs, {}, key)) std::ranges::sort(pairs, {}, key);
  pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());
  NodeLabels labels;
  for (std::int64_t i = 0; i < classes.size(); ++i) labels.classes.emplace_back(classes[i]);
  for (const auto& [id, label] : pairs) {
    if (labels.ids.empty() || labels.ids.back() != id) {
      labels.ids.emplace_back(id);
      labels.offsets.push_back(std::ssize(labels.labels));
    }
    labels.labels.push_back(label);
  }
  labels.offsets.push_back(std::ssize(labels.labels));
  return labels;
}

// From a path as bytes, or from a list of ids and one of their labels.
NodeLabels labels_of(const py::object& given) {
  if (py::isinstance<py::bytes>(given)) {
    return without_gil([path = given.cast<std::string>()] { return read_labels(path); });
  }
  const auto parts = given.cast<py::tuple>();
  return labels_of_pairs(parts[0].cast<std::vector<std::string>>(),
                         parts[1].cast<std::vector<std::string>>());
}

// From a graph, its ids or none, and the number of sources or None. They are named as by embed().
NamedGraph links_of_graph(const py::tuple& parts, bool is_bipartite) {
  const auto graph = parts[0].cast<Graph>();
  const auto names = parts[1].cast<std::vector<std::string>>();
  Ids ids = as_ids(names, parts[2].cast<std::optional<std::int64_t>>());
  if (names.empty()) ids = Ids::numbered(graph.num_src());
  if (!ids.is_bipartite() && (is_bipartite || !graph.is_square())) {
    ids = Ids::bipartite(ids, names.empty() ? Ids::numbered(graph.num_dst()) : ids);
  }
  return {graph, ids};
}

NamedGraph links_of(const py::object& input, const InputOptions& options) {
  if (py::isinstance<py::tuple>(input)) return links_of_graph(input, options.bipartite);
  EdgeSource source = open_edges(input, options);
  const BuiltGraph built = without_gil([&] { return build_graph(source, Pairing::kAsGiven); });
  return {.graph = built.graph, .ids = built.ids, .summary = source.summary()};
}

// Only a file has a manifest, and only files can be checked against it.
EmbeddedEdges embedded_edges_of(const py::object& embedding, const py::object& edges,
                                const InputOptions& options) {
  if (!py::isinstance<py::bytes>(embedding) || !py::isinstance<py::list>(edges)) {
    return {links_of(edges, options)};
  }
  const auto path = embedding.cast<std::string>();
  const auto names = edges.cast<std::vector<std::string>>();
  return without_gil(
      [&] { return read_embedded_edges(path, {names.begin(), names.end()}, options); });
}

py::tuple run_evaluate(const py::object& given, const py::object& given_labels,
                       const py::object& edges, const py::object& held_out, double train_share,
                       int splits, std::uint64_t seed, bool labels_targets) {
  const IdVectors embedding = embedding_of(given);
  py::dict result;
  py::list assumptions;
  if (!given_labels.is_none()) {
    const NodeLabels labels = labels_of(given_labels);
    assumptions += assumptions_of(labels.summary);
    const LabelOptions options{train_share, splits, seed,
                               labels_targets ? Side::kTarget : Side::kSource};
    const auto scores = without_gil([&] { return score_labels(embedding, labels, options); });
    result = py::dict(
        "micro_f1"_a = scores.micro_f1, "macro_f1"_a = scores.macro_f1,
        "baseline_micro_f1"_a = scores.baseline_micro_f1, "num_labelled"_a = scores.num_nodes,
        "num_labelled_without_vector"_a = scores.num_missing, "num_classes"_a = scores.num_classes);
  }
  if (!held_out.is_none()) {
    const InputOptions options{.bipartite = !embedding.sides.empty()};
    const EmbeddedEdges seen = embedded_edges_of(given, edges, options);
    const NamedGraph unseen = links_of(held_out, options);
    assumptions += assumptions_of(seen.graph.summary) + assumptions_of(unseen.summary);
    const auto scores =
        without_gil([&] { return score_links(embedding, seen.graph, unseen, seed); });
    result["edges_verified"] = seen.is_verified;
    result["auc"] = scores.auc;
    result["degree_auc"] = scores.degree_auc;
    result["num_links"] = scores.num_links;
    result["num_links_seen"] = scores.num_seen;
    result["num_links_unknown"] = scores.num_unknown;
  }
  return py::make_tuple(result, assumptions);
}

}  // namespace

void bind_evaluate(py::module_& module) { module.def("evaluate", &run_evaluate); }

}  // namespace nearhop::python
