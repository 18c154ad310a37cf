// A benchmark case, and each library's ways to compute it.
#pragma once

#include <nearhop/nearhop.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace nearhop::benchmark {

/// All on the device. cases.py says which operands each op has. They are float32.
struct Case {
  std::string op;
  Graph graph;
  std::vector<Tensor> operands;
  /// What SpMM's features are to be stored as.
  DType dtype = DType::kFloat32;
  /// Whether we are to go through nearhop::blas.
  bool is_blas = false;
};

using Results = std::vector<Tensor>;
/// Queues the work that is timed.
using Step = std::function<Results()>;
/// By name, a function that does what a method needs only once. Empty for an op that is lacking.
using Methods = std::map<std::string, std::function<Step()>>;

Methods our_methods(const Case& problem);
Methods cusparse_methods(const Case& problem);
std::string cusparse_version();

}  // namespace nearhop::benchmark
