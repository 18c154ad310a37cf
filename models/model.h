// The interface of every model: a row of output for each node, or for each graph.
#pragma once

#include <nearhop/graph/relations.h>
#include <nearhop/graph/sampling/neighbors.h>
#include <nearhop/graph/scaling.h>
#include <nearhop/models/architecture.h>
#include <nearhop/models/module.h>
#include <nearhop/models/task.h>

#include <memory>
#include <optional>
#include <vector>

namespace nearhop {

/// What some models need besides a graph and features. Each ignores what it has no use for.
struct ModelInputs {
  /// A row for each edge, in the graph's edge order: floats, or integer categories.
  Tensor edge_attr{};
  /// The edges' types, for RGCN.
  Relations relations{};
  /// For a GraphModel: graph i has the nodes from offsets[i] up to offsets[i + 1]. Undefined stands
  /// for a single graph.
  Tensor offsets{};
};

/// What to give sample_neighbors() or a loader, for blocks that suit a model.
struct Sampling {
  /// For a model that scales by degree, as GCN does, it has the scaled weights.
  Graph graph;
  SampleOptions options{};
};

/// Parameters that are often given different weight decays, as in GCNII.
struct ParameterGroups {
  /// Those under "convs.".
  std::vector<Tensor> convs;
  std::vector<Tensor> others;
};

/// In evaluation mode, any number of threads may call one model at once.
class Model : public Module {
 public:
  /// forward(), with any scaler applied to x before it and any target scaling undone after it.
  /// `x` is left undefined for a model that learns an embedding of each node. Under an Autocast
  /// the result is float32.
  Tensor operator()(const Graph& graph, const Features& x = {},
                    const ModelInputs& inputs = {}) const;
  /// For blocks drawn as sampling() says. `x` has a row for each source of the first, and the
  /// result has one for each destination of the last; `inputs` stay those of the whole graph. If no
  /// edge was left out, these are the whole graph's results.
  Tensor operator()(const Sample& sample, const Features& x = {},
                    const ModelInputs& inputs = {}) const;
  /// The first of those, for an `x` to which scaler() has been applied already, as it must be
  /// before x is quantised.
  Tensor on_scaled(const Graph& graph, const Features& x, const ModelInputs& inputs = {}) const;

  /// What a model of one's own overrides.
  virtual Tensor forward(const Graph& graph, const Features& x,
                         const ModelInputs& inputs) const = 0;
  /// Throws unless overridden.
  virtual Tensor forward_blocks(const Sample& sample, const Features& x,
                                const ModelInputs& inputs) const;
  /// How many blocks that takes, or none if the model needs whole graphs.
  virtual std::optional<int> num_hops() const { return {}; }
  virtual Sampling sampling(const Graph& graph) const { return {graph}; }
  /// The width of the output, or 0 if the model does not say.
  virtual std::int64_t out_channels() const { return 0; }
  /// What make_model() needs to build it again. A model of one's own has none.
  virtual std::optional<Architecture> architecture() const { return {}; }

  ParameterGroups parameter_groups() const;

  /// Train on features and targets that are already scaled, and set these afterwards: the model,
  /// and any file that it is saved to, then works in the data's own units.
  void set_scaler(Scaler scaler);
  void set_task(Task task);
  const Scaler& scaler() const { return scaler_; }
  const Task& task() const { return task_; }

 private:
  Tensor in_target_units(Tensor out) const;

  Scaler scaler_;
  Task task_;
};

/// On the CPU, in float32 and in training mode. With a read-out it is a GraphModel, and with links
/// a LinkModel.
std::unique_ptr<Model> make_model(const Architecture& architecture);

}  // namespace nearhop
