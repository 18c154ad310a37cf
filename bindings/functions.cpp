#include <nearhop/engine/check.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/elementwise/broadcast.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/loss/classification.h>
#include <nearhop/ops/loss/pointwise.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/metrics/metrics.h>
#include <nearhop/ops/metrics/ranking.h>
#include <nearhop/ops/norm/norm.h>
#include <nearhop/ops/pairs/pairs.h>
#include <nearhop/ops/pool/pool.h>

#include "call.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

// Binds name(options...) to the Call of function(inputs, options...). Functions with the same types
// of options share their code.
template <class... Options>
void def_call(py::module_& module, const char* name, Tensor (*function)(Inputs, Options...)) {
  module.def(name, [function](Options... options) {
    return call_of([=](Inputs in) { return function(in, options...); });
  });
}

using Name = const std::string&;
using GivenShape = const std::vector<std::int64_t>&;

// clang-format off
void bind_arithmetic(py::module_& m) {
  def_call(m, "broadcast", +[](Inputs in, Name op) { return broadcast(parse_edge_op(op), in[0], in[1]); });
  def_call(m, "maximum", +[](Inputs in) { return maximum(in[0], in[1]); });
  def_call(m, "clamp", +[](Inputs in, double low, double high) { return clamp(in[0], low, high); });
  def_call(m, "exp", +[](Inputs in) { return exp(in[0]); });
  def_call(m, "sqrt", +[](Inputs in) { return sqrt(in[0]); });
  def_call(m, "sum", +[](Inputs in) { return sum(in[0]); });
  def_call(m, "mean", +[](Inputs in) { return mean(in[0]); });
  def_call(m, "reduce_axis", +[](Inputs in, int axis, Name reduce) {
    return reduce_axis(in[0], axis, parse_reduce(reduce));
  });
  def_call(m, "matmul", +[](Inputs in) { return matmul(in[0], in[1]); });
  def_call(m, "pair_dot", +[](Inputs in) { return pair_dot(in[0], in[1], in[2], in[3]); });
}

void bind_rearranging(py::module_& m) {
  def_call(m, "clone", +[](Inputs in) { return in[0].clone(); });
  def_call(m, "to_dtype", +[](Inputs in, Name dtype) { return in[0].to(parse_dtype(dtype)); });
  def_call(m, "to_device", +[](Inputs in, Name device) { return in[0].to(Device::parse(device)); });
  def_call(m, "view", +[](Inputs in, GivenShape shape) { return in[0].contiguous().view(Shape(shape)); });
  def_call(m, "narrow", +[](Inputs in, int axis, std::int64_t begin, std::int64_t length) {
    return in[0].narrow(axis, begin, length);
  });
  def_call(m, "transpose", +[](Inputs in) { return transpose(in[0]); });
  def_call(m, "concat", +[](Inputs in, int axis) { return concat({in.begin(), in.end()}, axis); });
}

void bind_norms(py::module_& m) {
  def_call(m, "batch_norm", +[](Inputs in, double eps) { return batch_norm(in[0], {in[1], in[2], eps}); });
  def_call(m, "layer_norm", +[](Inputs in, double eps) { return layer_norm(in[0], {in[1], in[2], eps}); });
  def_call(m, "graph_layer_norm", +[](Inputs in, double eps) {
    return graph_layer_norm(in[0], in[3], {in[1], in[2], eps});
  });
  def_call(m, "global_pool", +[](Inputs in, Name reduce) {
    return global_pool(in[0], in[1], parse_reduce(reduce));
  });
}

void bind_losses(py::module_& m) {
  def_call(m, "cross_entropy", +[](Inputs in) { return cross_entropy(in[0], in[1], in[2]); });
  def_call(m, "binary_cross_entropy_with_logits", +[](Inputs in) {
    return binary_cross_entropy_with_logits(in[0], in[1], in[2]);
  });
  def_call(m, "mse_loss", +[](Inputs in) { return mse_loss(in[0], in[1], in[2]); });
  def_call(m, "bpr_loss", +[](Inputs in, double lambda_reg) {
    return bpr_loss(in[0], in[1], in[2], lambda_reg);
  });
}
// clang-format on

double score(std::string_view name, const Tensor& x, const Tensor& y, const Tensor& mask,
             Average average) {
  if (name == "accuracy") return accuracy(x, y, mask);
  if (name == "f1_score") return f1_score(x, y, average, mask);
  if (name == "multilabel_f1_score") return multilabel_f1_score(x, y, average, mask);
  if (name == "roc_auc") return roc_auc(x, y, mask);
  if (name == "mean_absolute_error") return mean_absolute_error(x, y, mask);
  if (name == "root_mean_squared_error") return root_mean_squared_error(x, y, mask);
  require(name == "mean_reciprocal_rank", "metric", "there is none named {}", name);
  return mean_reciprocal_rank(x, y);
}

void bind_metrics(py::module_& module) {
  module.def("metric", [](std::string_view name, const Tensor& x, const Tensor& y,
                          const MaybeTensor& mask, std::string_view average) {
    constexpr std::array<std::string_view, 2> kAverages{"micro", "macro"};
    const auto kind = parse_enum<Average>("average", kAverages, average);
    return reading([&] { return score(name, x.detach(), y.detach(), from_python(mask), kind); });
  });
  module.def("recall_at_k", [](const Tensor& users, const Tensor& items, const Graph& held_out,
                               const std::optional<Graph>& excluded, std::int64_t k) {
    return reading([&] {
      return recall_at_k(users.detach(), items.detach(), held_out, excluded.value_or(Graph()), k);
    });
  });
}

}  // namespace

void bind_functions(py::module_& module) {
  bind_arithmetic(module);
  bind_rearranging(module);
  bind_norms(module);
  bind_losses(module);
  bind_metrics(module);
}

}  // namespace nearhop::python
