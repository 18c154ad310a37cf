#include "models.h"

#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/models/link_model.h>
#include <nearhop/models/model_file.h>
#include <pybind11/stl/filesystem.h>

#include "layer_table.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Path = std::filesystem::path;
using Blocks = std::tuple<std::vector<Graph>, Tensor, std::vector<Tensor>>;
using Edges = std::optional<std::variant<Graph, Blocks>>;

Model& model_of(const AnyModule& any) { return dynamic_cast<Model&>(*any.module); }

// A copy that is about to get its weights leaves the random state alone.
template <class Make>
AnyModule build(bool draws, const Make& make) {
  return reading([&] {
    std::optional<RandomScope> apart;
    if (!draws) apart.emplace(RandomKey(0));
    return make();
  });
}

// The result, and on request the graph that was attended over and its weights.
py::tuple run_module(const AnyModule& any, const Edges& edges,
                     const std::optional<Relations>& relations, const MaybeFeatures& x,
                     const MaybeFeatures& x_dst, const std::array<MaybeTensor, 3>& more,
                     std::string_view activation, double dropout, bool wants_weights) {
  std::optional<AttentionWeights> weights;
  ModuleCall call{.x = from_python(x),
                  .x_dst = from_python(x_dst),
                  .more = {from_python(more[0]), from_python(more[1]), from_python(more[2])},
                  .epilogue = {.activation = parse_activation(activation), .dropout = dropout},
                  .weights = wants_weights ? &weights.emplace() : nullptr};
  if (relations) call.relations = *relations;
  if (const auto* const graph = edges ? std::get_if<Graph>(&*edges) : nullptr) {
    call.graph = *graph;
  } else if (edges) {
    const auto& [blocks, nodes, edge_ids] = std::get<Blocks>(*edges);
    call.sample = {blocks, nodes, edge_ids};
  }
  const Tensor out = reading([&] { return any.run(call); });
  if (weights) return py::make_tuple(out, weights->graph, weights->values);
  return py::make_tuple(out);
}

void bind_module(py::class_<AnyModule>& type) {
  type.def_static("layer",
                  [](std::string_view name, const LayerOptions& options, bool draws) {
                    return build(draws, [&] { return make_layer(name, options); });
                  })
      .def("run", &run_module)
      .def("state", [](const AnyModule& any) { return to_python(any.module->state_dict()); })
      .def("parameters",
           [](const AnyModule& any) { return to_python(any.module->named_parameters()); })
      .def("train", [](const AnyModule& any,
                       bool training) { changing([&] { any.module->train(training); }); })
      .def("to_dtype",
           [](const AnyModule& any, std::string_view dtype) {
             changing([&] { any.module->to(parse_dtype(dtype)); });
           })
      .def("to_device", [](const AnyModule& any, std::string_view device) {
        changing([&] { any.module->to(Device::parse(device)); });
      });
}

void bind_description(py::class_<AnyModule>& type) {
  type.def("architecture",
           [](const AnyModule& any) {
             return to_json(model_of(any).architecture().value_or(Architecture{}));
           })
      .def("task",
           [](const AnyModule& any) {
             return reading([&] { return to_json(model_of(any).task()); });
           })
      .def("set_task",
           [](const AnyModule& any, std::string_view json) {
             changing([&] { model_of(any).set_task(parse_task(json)); });
           })
      .def("scaler",
           [](const AnyModule& any) {
             const Scaler scaler = reading([&] { return model_of(any).scaler(); });
             return std::tuple(name_of(scaler.scaling), to_python(scaler.shift),
                               to_python(scaler.factor));
           })
      .def("set_scaler", [](const AnyModule& any, std::string_view scaling,
                            const MaybeTensor& shift, const MaybeTensor& factor) {
        const Scaler scaler{parse_scaling(scaling), from_python(shift), from_python(factor)};
        changing([&] { model_of(any).set_scaler(scaler); });
      });
}

void bind_model(py::class_<AnyModule>& type) {
  type.def_static("model",
                  [](std::string_view json, bool draws) {
                    return build(draws,
                                 [&] { return any_module(make_model(parse_architecture(json))); });
                  })
      .def_static("load",
                  [](const Path& path) {
                    return without_gil([&] { return any_module(load_model(path)); });
                  })
      .def("save", [](const AnyModule& any,
                      const Path& path) { reading([&] { save_model(model_of(any), path); }); })
      .def("num_hops", [](const AnyModule& any) { return model_of(any).num_hops(); })
      .def("sampling",
           [](const AnyModule& any, const Graph& graph) {
             const Sampling how = reading([&] { return model_of(any).sampling(graph); });
             return std::tuple(how.graph, how.options.carry_weights, how.options.edge_ids);
           })
      .def("score", [](const AnyModule& any, const Tensor& z, const Tensor& src, const Tensor& dst,
                       const MaybeTensor& relation) {
        const auto* const links = dynamic_cast<const LinkModel*>(any.module.get());
        require(links != nullptr, "score", "this model was not trained on links");
        return reading([&] { return links->decoder()(z, src, dst, from_python(relation)); });
      });
}

// Tensors that Python owns, seen as a module, for what the engine does with one.
class Weights final : public Module {
 public:
  explicit Weights(const NamedTensors& state) {
    for (const auto& [name, tensor] : state) add_buffer(name, tensor);
  }
};

void bind_weights(py::module_& module) {
  module.def("load_state_dict", [](const NamedTensors& own, const NamedTensors& state) {
    changing([&] { Weights(own).load_state_dict(from_python(state)); });
  });
  module.def("save_weights", [](const NamedTensors& own, const Path& path) {
    reading([&] { save_weights(Weights(own), path); });
  });
  module.def("load_weights", [](const NamedTensors& own, const Path& path) {
    Weights weights(own);
    changing([&] { load_weights(weights, path); });
  });
}

}  // namespace

void bind_models(py::module_& module) {
  py::class_<AnyModule> type(module, "Module");
  bind_module(type);
  bind_description(type);
  bind_model(type);
  bind_weights(module);
}

}  // namespace nearhop::python
