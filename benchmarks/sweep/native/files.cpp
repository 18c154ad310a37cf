// Python writes the inputs, between the setting of a case and its first call.
#include "feature.h"

namespace sweep {
namespace {

using Path = std::filesystem::path;
using Reader = Tensors (*)(const Path&);
using Writer = std::function<void(const Path&)>;

Path input_file(const Case& c, const std::string& name) {
  return c.folder / "files" / (c.graph + "-" + std::to_string(c.width)) / name;
}

Tensors csr_arrays(const nh::Graph& graph, const nh::Tensor& values) {
  Tensors arrays{graph.structure().offsets(), graph.structure().src()};
  if (values.defined()) arrays.push_back(values);
  return arrays;
}

Tensors graph_in(const Path& path) {
  const nh::Graph graph = nh::read_graph({path}).graph;
  return csr_arrays(graph, graph.csr_weight());
}

Tensors dataset_in(const Path& path) {
  const nh::Dataset data = nh::read_dataset(path);
  return csr_arrays(data.graph, data.x.values());
}

Tensors tables_in(const Path& path) {
  const nh::Dataset data =
      nh::read_dataset(path.parent_path() / "named.csv",
                       {.tables = {.edges = {.directed = true}, .features = path}});
  return csr_arrays(data.graph, data.x.values());
}

Tensors collection_in(const Path& path) {
  const nh::GraphCollection data = nh::read_collection(path);
  return csr_arrays(data.graph, data.x);
}

Tensors triples_in(const Path& path) {
  const nh::KnowledgeGraph data = nh::read_triples(path);
  return {data.train.head, data.train.relation, data.train.tail,
          data.test.head,  data.test.relation,  data.test.tail};
}

Tensors embedding_in(const Path& path) { return {nh::read_embedding(path).vectors}; }

Tensors model_in(const Path& path) {
  const auto state = nh::load_model(path)->state_dict();
  return {std::ranges::find(state, "convs.0.lin.weight", &nh::NamedTensor::name)->tensor};
}

Writer store_writer(const Path& like) {
  return [graph = nh::read_graph({like}).graph](const Path& path) { nh::save_graph(graph, path); };
}

Writer dataset_writer(const Path& like) {
  return [data = nh::read_dataset(like)](const Path& path) { nh::write_dataset(data, path); };
}

Writer embedding_writer(const Path& like) {
  const nh::IdVectors rows = nh::read_embedding(like);
  const std::vector<std::string_view> ids(rows.ids.begin(), rows.ids.end());
  return [embedded = nh::EmbeddedGraph{nh::Ids::of(ids), rows.vectors, {}}](const Path& path) {
    nh::write_embedding(embedded.source(), path);
  };
}

Writer model_writer(const Path& like) {
  return [model = std::shared_ptr(nh::load_model(like))](const Path& path) {
    nh::save_model(*model, path);
  };
}

Feature reading(const std::string& name, Reader read) {
  return [=](const Case& c) -> Method {
    return [read, path = input_file(c, name)]() -> Call { return [=] { return read(path); }; };
  };
}

// Writes what the input holds. Only the first call, which is not timed, reads it back.
Feature writing(const std::string& name, Writer (*writer_of)(const Path&), Reader read) {
  return [=](const Case& c) -> Method {
    return [=, like = input_file(c, name), path = c.folder / "files/written" / ("native-" + name)] {
      return [=, write = writer_of(like), is_first = true]() mutable {
        write(path);
        return std::exchange(is_first, false) ? read(path) : Tensors();
      };
    };
  };
}

Features files_features() {
  return {{"read CSV of integers", reading("numbered.csv", graph_in)},
          {"read CSV of strings", reading("named.csv", graph_in)},
          {"read gzipped CSV", reading("named.csv.gz", graph_in)},
          {"read Matrix Market", reading("matrix.mtx", graph_in)},
          {"read SciPy .npz", reading("matrix.npz", graph_in)},
          {"read compressed .npz", reading("compressed.npz", graph_in)},
          {"read store", reading("matrix.nhg", graph_in)},
          {"write store", writing("matrix.nhg", store_writer, graph_in)},
          {"read dataset .npz", reading("dataset.npz", dataset_in)},
          {"write dataset .npz", writing("dataset.npz", dataset_writer, dataset_in)},
          {"read feature table", reading("features.csv", tables_in)},
          {"read TU folder", reading("tu", collection_in)},
          {"read OGB folder", reading("ogb", collection_in)},
          {"read triples", reading("triples", triples_in)},
          {"read embedding .npz", reading("vectors.npz", embedding_in)},
          {"read embedding .csv", reading("vectors.csv", embedding_in)},
          {"read embedding .txt", reading("vectors.txt", embedding_in)},
          {"write embedding .npz", writing("vectors.npz", embedding_writer, embedding_in)},
          {"write embedding .csv", writing("vectors.csv", embedding_writer, embedding_in)},
          {"write embedding .txt", writing("vectors.txt", embedding_writer, embedding_in)},
          {"load model", reading("model.safetensors", model_in)},
          {"save model", writing("model.safetensors", model_writer, model_in)}};
}

const Enrol kFiles(files_features);

}  // namespace
}  // namespace sweep
