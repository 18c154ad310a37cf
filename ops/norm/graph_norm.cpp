#include <nearhop/engine/autocast.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/norm/kernels.h>

namespace nearhop {

Tensor graph_layer_norm(const Tensor& x, const Tensor& offsets, NormOptions options) {
  constexpr std::string_view kName = "graph_layer_norm";
  check_norm(kName, x, options);
  if (is_half(x.dtype())) {
    Epilogue epilogue = std::exchange(options.epilogue, {});
    return apply_epilogue(graph_layer_norm(widened(x), offsets, std::move(options)).to(x.dtype()),
                          std::move(epilogue));
  }
  const Tensor given = offsets.defined() ? offsets : Tensor::of<std::int64_t>({0, x.rows()});
  const Tensor begins = checked_offsets(kName, given, x.rows(), "rows of x").to(x.device());
  const Graph graphs = groups_by_offsets(begins, x.rows());
  const Tensor graph_of_row = expand_offsets(begins);
  const auto full = [&](const Shape& shape, double value) {
    return Tensor::full({shape, x.dtype()}, value, x.device());
  };
  const auto mean_by_graph = [&](const Tensor& values) {
    return matmul(reduce_groups(graphs, values, Reduce::kMean),
                  full({x.cols(), 1}, 1 / static_cast<double>(x.cols())));
  };

  const Tensor centred =
      sub(x, gather(matmul(mean_by_graph(x), full({1, x.cols()}, 1)), graph_of_row));
  const Tensor variance = mean_by_graph(mul(centred, centred));
  const Tensor eps = full(variance.shape(), options.eps);
  const Tensor deviation = offsets.defined() ? sqrt(add(variance, eps)) : add(sqrt(variance), eps);

  // With these statistics, all that is left is the weight, the bias and the epilogue.
  options.eps = 0;
  return batch_norm_eval(div(centred, gather(deviation, graph_of_row)), std::move(options),
                         {.mean = full({x.cols()}, 0), .variance = full({x.cols()}, 1)});
}

}  // namespace nearhop
