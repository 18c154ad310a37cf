// Every layer and model behind one signature, so that Python needs one class for them all.
#pragma once

#include <nearhop/models/attention_conv.h>
#include <nearhop/models/model.h>

#include <array>
#include <functional>
#include <map>
#include <variant>

namespace nearhop::python {

/// What a module has no use for is left undefined.
struct ModuleCall {
  Graph graph{};
  Relations relations{};
  /// For a model, in place of the graph.
  std::optional<Sample> sample{};
  Features x{};
  /// If undefined, destinations have the features of the sources.
  Features x_dst{};
  /// The module's other arguments, in the order of its C++ call.
  std::array<Tensor, 3> more{};
  Epilogue epilogue{};
  AttentionWeights* weights = nullptr;
};

struct AnyModule {
  std::shared_ptr<Module> module;
  std::function<Tensor(const ModuleCall& call)> run;
};

using OptionValue =
    std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;
/// Named as the members of the layer's own struct of options. One left out keeps its default.
using LayerOptions = std::map<std::string, OptionValue, std::less<>>;

/// `name` is that of the C++ class.
AnyModule make_layer(std::string_view name, const LayerOptions& options);
AnyModule any_module(std::shared_ptr<Model> model);

}  // namespace nearhop::python
