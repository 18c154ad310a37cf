#include "embed.h"

#include <nearhop/engine/error.h>
#include <nearhop/jobs/embed/embed.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "input.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

EmbedOptions embed_options(const py::dict& given, const py::dict& input) {
  EmbedOptions options{
      .settings = {.method = given["method"].cast<std::string>(),
                   .dim = given["dim"].cast<std::int64_t>(),
                   .seed = given["seed"].cast<std::uint64_t>(),
                   .device = Device::parse(given["device"].cast<std::string>()),
                   .numbers = given["numbers"].cast<std::map<std::string, double>>()},
      .input = input_options(input),
      .align_to = given["align_to"].cast<std::string>()};
  for (const auto& [name, path] : given["files"].cast<std::map<std::string, std::string>>()) {
    options.settings.files[name] = path;
  }
  options.input.allow_negative_weights = false;
  return options;
}

py::tuple embedding_to_python(const EmbeddedGraph& result, const EmbedOptions& options) {
  const Ids& ids = result.ids;
  const py::list texts(ids.size());
  for (std::int64_t node = 0; node < ids.size(); ++node) texts[node] = py::str(ids[node]);
  return py::make_tuple(texts, to_numpy(result.vectors),
                        ids.is_bipartite() ? std::optional(ids.num_sources()) : std::nullopt,
                        embed_manifest(options, result.report));
}

py::tuple embed_graph(const Graph& graph, const std::vector<std::string>& names,
                      std::optional<std::int64_t> num_sources, const py::dict& given,
                      const py::dict& input) {
  const EmbedOptions options = embed_options(given, input);
  return embedding_to_python(
      without_gil([&] { return embed(graph, as_ids(names, num_sources), options); }), options);
}

py::tuple embed_rows(const py::object& rows, const py::dict& given, const py::dict& input) {
  const EmbedOptions options = embed_options(given, input);
  if (py::isinstance<py::list>(rows)) {
    const auto names = rows.cast<std::vector<std::string>>();
    const InputPaths paths(names.begin(), names.end());
    return embedding_to_python(without_gil([&] { return embed(paths, options); }), options);
  }
  EdgeSource source = open_edges(rows, options.input);
  return embedding_to_python(without_gil([&] { return embed(source, options); }), options);
}

std::vector<std::string> save_embedding(const std::vector<std::string>& names,
                                        std::optional<std::int64_t> num_sources,
                                        const py::array& vectors, const std::string& path) {
  const EmbeddingSource source =
      EmbeddedGraph{as_ids(names, num_sources), borrow(vectors), {}}.source();
  return without_gil([&] {
    write_embedding(source, path);
    return check_embedding_ids(source, path);
  });
}

py::tuple load_embedding(const std::string& path) {
  const IdVectors embedding = without_gil([&] { return read_embedding(path); });
  const std::vector<Side>& sides = embedding.sides;
  if (!std::ranges::is_sorted(sides)) {
    throw FileError(path + ": expected all sources to come before all targets");
  }
  const std::int64_t num_sources = std::ranges::count(sides, Side::kSource);
  return py::make_tuple(embedding.ids, to_numpy(embedding.vectors),
                        sides.empty() ? std::nullopt : std::optional(num_sources));
}

void write_parquet(ArrowArrayStream* stream, const std::filesystem::path& path) {
  with_gil([&] {
    try {
      py::module_::import("nearhop._embed")
          .attr("write_parquet")(py::capsule(stream, "arrow_array_stream"),
                                 py::bytes(path.string()));
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw Error(py::str(error.value()));
    }
  });
}

}  // namespace

Ids as_ids(const std::vector<std::string>& names, std::optional<std::int64_t> num_sources) {
  const auto table = std::make_shared<std::pair<std::vector<std::int64_t>, std::string>>();
  auto& [offsets, text] = *table;
  offsets.push_back(0);
  for (const std::string& name : names) offsets.push_back(std::ssize(text.append(name)));
  return {offsets, text.data(), num_sources, table};
}

void bind_embed(py::module_& module) {
  module.def("embed_graph", &embed_graph);
  module.def("embed_rows", &embed_rows);
  module.def("read_embedding", &load_embedding);
  module.def("save_embedding", &save_embedding);
  // Without it, a job that asks for Parquet is refused before it does its work.
  module.def("use_parquet_writer", [] { set_parquet_writer(write_parquet); });
}

}  // namespace nearhop::python
