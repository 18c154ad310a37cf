#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/quantize/check.h>
#include <nearhop/ops/quantize/kernels.h>
#include <nearhop/ops/quantize/quantize.h>

#include <cmath>

namespace nearhop {
namespace {

class ColumnRange final : public PortableOp {
 public:
  std::string_view name() const override { return "column_range"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{{in[0].cols()}}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(column_range, context,
                {in[0].rows(), rows_of(in[0]), out[0].mutable_data<float>()});
  }
};

// To int8, or from it.
class Rescale final : public PortableOp {
 public:
  enum : std::uint8_t { kX, kScale };

  explicit Rescale(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override {
    return dtype_ == DType::kInt8 ? "quantize" : "dequantize";
  }
  OpTraits traits() const override { return {.by_rows = {kX}, .by_columns = {kX, kScale}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{in[kX].shape(), dtype_}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const QuantizeArgs args{in[kX].rows(), rows_of(in[kX]), in[kScale].data<float>(),
                            mutable_rows_of(out[0])};
    if (dtype_ == DType::kInt8) return NEARHOP_RUN(quantize, context, args);
    NEARHOP_RUN(dequantize, context, args);
  }

 private:
  DType dtype_;
};

void require_finite_columns(std::string_view name, const Tensor& per_column) {
  const std::vector<float> values = per_column.to_vector<float>();
  const auto found = std::ranges::find_if(values, [](float v) { return !std::isfinite(v); });
  if (found == values.end()) return;
  fail("quantize", "{} must be finite in float32, found {} in column {}", name,
       std::isnan(*found) ? "NaN" : "infinity", found - values.begin());
}

}  // namespace

Quantized quantize(const Tensor& x, const Tensor& scale) {
  require_real("quantize", "x", x);
  require(x.rank() > 0, "quantize", "x must have rows, found a scalar");
  const Tensor rows = is_half(x.dtype()) ? x.detach() : x.detach().to(DType::kFloat32);
  Tensor range = call(ColumnRange(), rows);
  require_finite_columns("x", range);
  if (scale.defined()) {
    require_spec("quantize", "scale", scale, range.spec());
    require_finite_columns("scale", scale);
    range = scale.detach().contiguous();
  }
  return {call(Rescale(DType::kInt8), rows, range), range};
}

Tensor dequantize(const Quantized& x, DType dtype) {
  require_quantized("dequantize", x.values, x.scale);
  require(dtype == DType::kFloat32 || is_half(dtype), "dequantize",
          "dtype must be float32, float16 or bfloat16, found {}", dtype);
  return call(Rescale(dtype), x.values, x.scale.contiguous());
}

}  // namespace nearhop
