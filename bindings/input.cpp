#include "input.h"

#include <nearhop/datasets/arrow_abi.h>
#include <nearhop/datasets/read_graph.h>
#include <nearhop/engine/error.h>
#include <nearhop/graph/store.h>
#include <pybind11/stl.h>

#include "gil.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

ArrowArrayStream* stream_in(const py::handle& capsule) {
  void* const stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw py::error_already_set();
  return static_cast<ArrowArrayStream*>(stream);
}

// Calls read(paths) or read(stream) without the GIL.
template <class Read>
auto read_either(const py::object& input, const Read& read) {
  if (!py::isinstance<py::list>(input))
    return without_gil([&, stream = stream_in(input)] { return read(stream); });
  const auto names = input.cast<std::vector<std::string>>();
  return without_gil([&] { return read(InputPaths(names.begin(), names.end())); });
}

void open_parquet(const std::filesystem::path& path, ArrowArrayStream* stream) {
  with_gil([&] {
    try {
      const py::object capsule =
          py::module_::import("nearhop._input").attr("parquet_stream")(py::bytes(path.string()));
      *stream = std::exchange(*stream_in(capsule), {});
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw FileError(path.string() + ": " + std::string(py::str(error.value())));
    }
  });
}

py::tuple run_read_graph(const py::object& input, const py::dict& given) {
  const InputOptions options = input_options(given);
  const NamedGraph named =
      read_either(input, [&](const auto& source) { return read_graph(source, options); });
  // Millions of Python strings cost more than the reading, and many callers want none.
  const py::cpp_function list_ids([ids = named.ids] {
    py::list texts(ids.size());
    for (std::int64_t node = 0; node < ids.size(); ++node) texts[node] = py::str(ids[node]);
    return texts;
  });
  const auto num_sources =
      named.ids.is_bipartite() ? std::optional(named.ids.num_sources()) : std::nullopt;
  return py::make_tuple(named.graph, list_ids, num_sources, assumptions_of(named.summary));
}

// A table would sort them, and so give the nodes other ids.
Ids ids_in_order(std::span<const std::string_view> texts) {
  if (std::ranges::adjacent_find(texts, std::not_fn(id_precedes)) != texts.end())
    throw InvalidArgument("save_graph: ids must be distinct, and sorted by length and then bytes");
  return Ids::of(texts);
}

void run_save_graph(const Graph& graph, const std::string& path,
                    const std::vector<std::string>& ids, std::optional<std::size_t> num_sources) {
  without_gil([&] {
    const std::vector<std::string_view> views(ids.begin(), ids.end());
    const std::span texts(views);
    const std::size_t split = std::min(num_sources.value_or(ids.size()), ids.size());
    const Ids sources = ids_in_order(texts.first(split));
    return save_graph(
        graph, path,
        num_sources ? Ids::bipartite(sources, ids_in_order(texts.subspan(split))) : sources);
  });
}

}  // namespace

InputOptions input_options(const py::dict& given) {
  return {.source = given["source"].cast<std::string>(),
          .target = given["target"].cast<std::string>(),
          .weight = given["weight"].cast<std::string>(),
          .header = given["header"].cast<std::optional<bool>>(),
          .delimiter = given["delimiter"].cast<std::optional<char>>(),
          .comments = given["comments"].cast<std::optional<bool>>(),
          .max_bad_rows = given["max_bad_rows"].cast<std::int64_t>(),
          .rejects = given["rejects"].cast<std::string>(),
          .directed = given["directed"].cast<std::optional<bool>>(),
          .bipartite = given["bipartite"].cast<bool>()};
}

EdgeSource open_edges(const py::object& input, const InputOptions& options) {
  return read_either(input, [&](const auto& source) { return EdgeSource(source, options); });
}

py::list assumptions_of(const InputSummary& summary) {
  py::list sentences;
  // A path need not be valid UTF-8.
  for (const std::string& sentence : summary.assumptions)
    sentences.append(py::bytes(sentence).attr("decode")("utf-8", "replace"));
  return sentences;
}

void bind_input(py::module_& module) {
  module.def("read_graph", &run_read_graph);
  module.def("save_graph", &run_save_graph);
  set_parquet_reader(open_parquet);
}

}  // namespace nearhop::python
