#include "data.h"

#include <nearhop/datasets/from_arrays.h>
#include <nearhop/engine/check.h>
#include <pybind11/stl/filesystem.h>

#include "input.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Path = std::filesystem::path;
using Target = std::optional<std::string>;

// Each calls visit(name, member) for each field.
void labelled_fields(auto& data, const auto& visit) {
  visit("graph", data.graph);
  visit("x", data.x);
  visit("edge_attr", data.edge_attr);
  visit("y", data.y);
  visit("target", data.target);
  visit("num_classes", data.num_classes);
  visit("train", data.train);
  visit("val", data.val);
  visit("test", data.test);
  visit("num_splits", data.num_splits);
}

void fields(Dataset& data, const auto& visit) {
  labelled_fields(data, visit);
  visit("edge_type", data.edge_type);
  visit("num_edge_types", data.num_edge_types);
}

void fields(GraphCollection& data, const auto& visit) {
  labelled_fields(data, visit);
  visit("offsets", data.offsets);
  visit("class_labels", data.class_labels);
  visit("node_categories", data.node_categories);
  visit("edge_categories", data.edge_categories);
  visit("_node_labels", data.labels.nodes);
  visit("_edge_labels", data.labels.edges);
  visit("_left_out_attributes", data.left_out_attributes);
}

void fields(KnowledgeGraph& data, const auto& visit) {
  visit("entities", data.entities);
  visit("relations", data.relations);
  visit("train", data.train);
  visit("val", data.val);
  visit("test", data.test);
}

void fields(Interactions& data, const auto& visit) {
  visit("graph", data.graph);
  visit("train", data.train);
  visit("test", data.test);
}

template <class T>
py::object exported(const T& field) {
  if constexpr (std::same_as<T, Tensor>) {
    // The engine trusts these numbers, and Python could write to them.
    const bool is_index = field.defined() && field.dtype() == DType::kInt64 && field.rank() == 1;
    return field.defined() ? py::cast(is_index ? field.clone() : field.detach()) : py::none();
  } else if constexpr (std::same_as<T, Features>) {
    return field.is_sparse() ? py::cast(Features(field)) : exported(field.values());
  } else if constexpr (std::same_as<T, Triples>) {
    return py::make_tuple(exported(field.head), exported(field.relation), exported(field.tail));
  } else if constexpr (std::same_as<T, TargetKind>) {
    return py::cast(to_string(field));
  } else if constexpr (std::same_as<T, std::vector<LabelRange>>) {
    return py::cast(format_label_ranges(field));
  } else {
    return py::cast(T(field));
  }
}

template <class T>
void read_field(py::handle value, T& field) {
  if constexpr (std::same_as<T, Tensor>) {
    if (!value.is_none()) field = value.cast<Tensor>().clone();
  } else if constexpr (std::same_as<T, Features>) {
    field = from_python(value.cast<MaybeFeatures>());
  } else if constexpr (std::same_as<T, Triples>) {
    const auto parts = value.cast<std::array<Tensor, 3>>();
    field = {parts[0].clone(), parts[1].clone(), parts[2].clone()};
  } else if constexpr (std::same_as<T, TargetKind>) {
    field = parse_target_kind(value.cast<std::string>());
  } else if constexpr (std::same_as<T, std::vector<LabelRange>>) {
    field = parse_label_ranges(value.cast<std::string>());
  } else {
    field = value.cast<T>();
  }
}

py::dict fields_of(AnyData& any) {
  py::dict all;
  const auto add = [&](const char* name, const auto& field) { all[name] = exported(field); };
  std::visit([&](auto& data) { fields(data, add); }, any.data);
  return all;
}

// For unpickling: it trusts what fields_of() gave.
AnyData from_fields(std::size_t kind, const py::dict& all) {
  const std::array<Data, std::variant_size_v<Data>> empty{Dataset(), GraphCollection(),
                                                          KnowledgeGraph(), Interactions()};
  AnyData any{empty.at(kind)};
  const auto take = [&](const char* name, auto& field) { read_field(all[name], field); };
  std::visit([&](auto& data) { fields(data, take); }, any.data);
  return any;
}

std::optional<TargetKind> kind_of(const Target& target) {
  return target ? std::optional(parse_target_kind(*target)) : std::nullopt;
}

AnyData from_arrays(bool is_collection, const NamedTensors& arrays,
                    const std::optional<Graph>& graph, std::int64_t split, std::uint64_t seed,
                    const Target& target) {
  return {reading([&]() -> Data {
    if (is_collection) return make_collection(arrays, {split, seed, kind_of(target)}, graph);
    return make_dataset(arrays, {split, seed, kind_of(target)}, graph);
  })};
}

AnyData read(const Path& path, std::int64_t split, std::uint64_t seed, const Target& target,
             bool attributes, int folds, const py::dict& given) {
  DataOptions options{split, seed, kind_of(target), attributes, folds};
  options.tables = {.edges = input_options(given),
                    .features = given["features"].cast<std::string>(),
                    .labels = given["labels"].cast<std::string>(),
                    .id_column = given["id_column"].cast<std::string>(),
                    .label_column = given["label_column"].cast<std::string>(),
                    .feature_columns = given["feature_columns"].cast<std::vector<std::string>>()};
  return {without_gil([&] { return read_data(path, options); })};
}

// The ids, the classes and the assumptions, if the files named their nodes.
py::object provenance(const AnyData& any) {
  const auto* const data = std::get_if<Dataset>(&any.data);
  if (data == nullptr || data->source == nullptr) return py::none();
  return py::make_tuple(ids_of(*data), data->source->classes,
                        assumptions_of(data->source->summary));
}

py::tuple batch(const AnyData& any, const std::vector<std::int64_t>& numbers) {
  const GraphBatch some =
      reading([&] { return batch_graphs(std::get<GraphCollection>(any.data), numbers); });
  return py::make_tuple(some.graph, to_python(some.x), to_python(some.edge_attr), to_python(some.y),
                        some.offsets);
}

}  // namespace

void bind_data(py::module_& module) {
  py::class_<AnyData>(module, "Data")
      .def_static("read", &read)
      .def_static("from_arrays", &from_arrays)
      .def_static("from_fields", &from_fields)
      .def_property_readonly("kind", [](const AnyData& any) { return any.data.index(); })
      .def("fields", &fields_of)
      .def("provenance", &provenance)
      .def("batch", &batch)
      .def("to",
           [](const AnyData& any, std::string_view device) {
             return AnyData{
                 reading([&] { return std::get<Dataset>(any.data).to(Device::parse(device)); })};
           })
      .def("write", [](const AnyData& any, const Path& path) {
        reading([&] { write_dataset(std::get<Dataset>(any.data), path); });
      });
  module.def("write_npz", [](const Path& path, const NamedTensors& arrays) {
    reading([&] { write_npz(path, arrays); });
  });
}

}  // namespace nearhop::python
