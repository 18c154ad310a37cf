#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/graph/sampling/rows.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/quantize/quantize.h>

#include <numeric>

namespace nearhop {
namespace {

Tensor dense_rows(const Features& x, std::int64_t first, std::int64_t count) {
  if (!x.is_sparse()) return x.values().narrow(0, first, count);
  std::vector<std::int32_t> rows(count);
  std::iota(rows.begin(), rows.end(), static_cast<std::int32_t>(first));
  return take_rows(x, Tensor::of(rows)).to_dense();
}

}  // namespace

DType parse_precision(std::string_view name) {
  constexpr std::array kTypes{DType::kFloat32, DType::kBFloat16};
  return kTypes.at(parse_enum<std::size_t>("precision", kPrecisionNames, name));
}

DType activation_dtype(const Features& x) {
  return x.is_quantized() ? autocast_dtype() : autocasted(x.dtype());
}

Tensor activations(const Features& x) {
  if (x.is_quantized()) return dequantize({x.values(), x.scale()}, activation_dtype(x));
  return autocasted(x.to_dense());
}

bool awaits_cast(const Features& x) {
  return x.defined() && !x.is_sparse() && autocasted(x.dtype()) != x.dtype();
}

Epilogue autocasted(Epilogue epilogue) {
  epilogue.addend = autocasted(std::move(epilogue.addend));
  return epilogue;
}

Tensor project_features(const Features& x, const Tensor& weight, Epilogue epilogue) {
  epilogue = autocasted(std::move(epilogue));
  const Tensor wide = widened(weight);
  if (x.is_quantized())
    return linear(Quantized{x.values(), x.scale()}, wide, std::move(epilogue), activation_dtype(x));
  if (!x.is_sparse()) return linear(activations(x), wide, std::move(epilogue));
  // The weights stay in cache, so nothing is gained by rounding anything but the result.
  const Tensor entries = widened(x.values());
  require(x.cols() == wide.cols() && entries.dtype() == wide.dtype(), "linear",
          "x must have {} columns of {}, found {} of {}", wide.cols(), wide.dtype(), x.cols(),
          x.dtype());
  return spmm(x.pattern(), transpose(wide),
              {.weight = entries, .epilogue = std::move(epilogue), .dtype = activation_dtype(x)});
}

Tensor aggregate_features(const Graph& graph, const Features& x, SpmmOptions options) {
  options.epilogue = autocasted(std::move(options.epilogue));
  options.weight = widened(std::move(options.weight));
  // A row that is read only a few times, as in a sampled block, does not repay a pass to convert
  // it.
  constexpr std::int64_t kReadsThatRepay = 4;
  const bool reads_as_it_is = awaits_cast(x) && x.dtype() == DType::kFloat32 && !graph.is_part() &&
                              graph.num_edges() < kReadsThatRepay * graph.num_src();
  if (!x.is_quantized() && !reads_as_it_is) return spmm(graph, activations(x), std::move(options));
  options.dtype = activation_dtype(x);
  return reads_as_it_is ? spmm(graph, x.values(), std::move(options))
                        : spmm(graph, Quantized{x.values(), x.scale()}, std::move(options));
}

Features quantize_features(const Features& x, const Scaler& scaler,
                           const std::function<Tensor(const Tensor&)>& widen) {
  constexpr std::string_view kName = "quantize_features";
  require_real(kName, "x", x.values());
  require(x.is_sparse() || x.values().rank() == 2, kName, "x must be a matrix, found shape {}",
          x.values().shape());
  const Device device = x.values().device();
  if (x.is_sparse() && !device.is_cpu())
    return quantize_features(x.to(Device{}), scaler, widen).to(device);
  const NoGrad no_grad;
  const Features floats = x.is_sparse() ? x.to(accumulator_of(x.dtype())) : x;
  const std::int64_t block = ceil_div(1 << 19, std::max<std::int64_t>(x.cols(), 1));
  const auto each_block = [&](const auto& use) {
    for (std::int64_t row = 0; row < x.rows(); row += block)
      use(row, scaler(dense_rows(floats, row, std::min(block, x.rows() - row))).values());
  };
  Tensor scale = Tensor::zeros({{x.cols()}}, device);
  each_block([&](std::int64_t /*row*/, const Tensor& part) {
    scale = maximum(scale, quantize(part).scale);
  });
  if (widen) scale = widen(scale);
  const Tensor values = Tensor::empty({{x.rows(), x.cols()}, DType::kInt8}, device);
  each_block([&](std::int64_t row, const Tensor& part) {
    values.narrow(0, row, part.rows()).copy_from(quantize(part, scale).values);
  });
  return Features::from_int8(values, scale);
}

std::int64_t bytes_saved_by_int8(const Features& x, const Scaler& scaler) {
  if (!x.defined()) return 0;
  constexpr std::int64_t kBytesPerValue = sizeof(float);
  constexpr std::int64_t kBytesPerEntry = sizeof(NodeId) + sizeof(float);
  const std::int64_t values = x.rows() * x.cols();
  const bool stays_sparse = x.is_sparse() && !scaler.shift.defined();
  return (stays_sparse ? kBytesPerEntry * x.values().numel() : kBytesPerValue * values) - values;
}

}  // namespace nearhop
