// The C++ side of sweep/feature.py. Each family's file enrols its features under the same names.
#pragma once

#include <nearhop/nearhop.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sweep {

namespace nh = nearhop;
using Tensors = std::vector<nh::Tensor>;

struct Case {
  std::filesystem::path folder;
  std::string graph;
  std::int64_t width = 0;
  bool backward = false;
  nh::Tensor src;
  nh::Tensor dst;
  nh::Tensor batch;
  nh::Tensor pool;

  std::int64_t num_nodes() const { return batch.rows(); }
  std::int64_t num_edges() const { return src.rows(); }
  nh::Graph make_graph() const { return nh::Graph::from_edges(src, dst, num_nodes()); }
  /// Operand `number`, as Python makes it.
  nh::Tensor values(int number, const nh::Shape& shape) const;
};

/// Returns the arrays whose samples must agree with the other libraries'.
using Call = std::function<Tensors()>;
/// Does what is done once for a graph, and returns the call that users repeat.
using Method = std::function<Call()>;
using Feature = std::function<Method(const Case&)>;

/// A function of a case's operands.
using Forward = std::function<nh::Tensor(const nh::Graph&, const Tensors&)>;

/// Builds the graph, and calls `forward` alone or with its gradients, as the case says.
Method on_graph(const Case& c, Tensors operands, const nh::Shape& result_shape, Forward forward);

/// For a feature whose results are not simply sampled: the same as its digest in Python.
using Digest = std::function<std::vector<double>(const Case&, const Tensors&)>;

using Features = std::map<std::string, Feature>;
using Digests = std::map<std::string, Digest>;

/// All the Features, or all the Digests.
template <class Named>
Named& enrolled() {
  static Named all;
  return all;
}

/// Adds what `list` returns to enrolled(), before main() starts.
struct Enrol {
  template <class List>
  explicit Enrol(List list) noexcept {
    enrolled<decltype(list())>().merge(list());
  }
};

}  // namespace sweep
