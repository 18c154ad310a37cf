#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/epilogue/fused.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/quantize/quantize.h>

#include <array>

namespace nearhop {
namespace {

void require_matrix(std::string_view op, std::string_view name, const Tensor& x) {
  require_real(op, name, x);
  require(x.rank() == 2, op, "{} must be a matrix, found shape {}", name, x.shape());
}

// The type in which the two are multiplied. int8 is exact in any.
DType product_dtype(DType a, DType b, DType result) {
  if (a == DType::kInt8) return result;
  return is_half(a) ? a : b;
}

class Matmul final : public EpilogueOp {
 public:
  static constexpr int kA = FusedEpilogue::kNumInputs;
  static constexpr int kB = kA + 1;

  // How the caller knows the op and its operands.
  struct Names {
    std::string_view op;
    std::string_view a;
    std::string_view b;
  };

  Matmul(Names names, bool trans_a, bool trans_b, const Epilogue& epilogue, DType result)
      : EpilogueOp(names.op, epilogue),
        names_(names),
        trans_a_(trans_a),
        trans_b_(trans_b),
        result_(result) {}

  std::string_view name() const override { return names_.op; }
  OpTraits traits() const override {
    return {.by_rows = trans_a_ ? Positions{} : epilogue().splitting({kA}),
            .overwritable = epilogue().overwritable()};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& a = in[kA];
    const Tensor& b = in[kB];
    require((trans_a_ ? a.rows() : a.cols()) == (trans_b_ ? b.cols() : b.rows()), name(),
            "the {} of {} {} must match the {} of {} {}", trans_a_ ? "rows" : "columns", names_.a,
            a.shape(), trans_b_ ? "columns" : "rows", names_.b, b.shape());
    const TensorSpec result{{trans_a_ ? a.cols() : a.rows(), trans_b_ ? b.rows() : b.cols()},
                            result_};
    FusedEpilogue::check(name(), in, result);
    return {result};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const DType dtype = product_dtype(in[kA].dtype(), in[kB].dtype(), result_);
    const Tensor b = in[kB].detach().to(dtype);
    if (in[kA].dtype() == dtype || traits().by_rows.empty()) {
      return multiply(context, in, in[kA].detach().to(dtype), b, out[0]);
    }
    // Each block of a is converted, and multiplied while it is still in cache.
    const std::int64_t room = context.device().is_cpu() ? 1 << 19 : 1 << 24;
    const std::int64_t block = std::max(room / std::max(in[kA].cols(), 1L), 512L);
    std::vector<Tensor> part(in.begin(), in.end());
    for (std::int64_t row = 0; row < out[0].rows(); row += block) {
      const auto rows_of = [&](const Tensor& x) {
        return x.detach().narrow(0, row, std::min(block, x.rows() - row));
      };
      if (in[FusedEpilogue::kAddend].defined())
        part[FusedEpilogue::kAddend] = rows_of(in[FusedEpilogue::kAddend]);
      multiply(context, part, rows_of(in[kA]).to(dtype), b, rows_of(out[0]));
    }
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved = epilogue().saved();
    if (inputs_needing_grad.contains(kA)) saved.inputs.add(kB);
    if (inputs_needing_grad.contains(kB)) saved.inputs.add(kA);
    return saved;
  }

  void backward(Backward& pass) const override {
    const DType dtype =
        product_dtype(pass.input_spec(kA).dtype, pass.input_spec(kB).dtype, result_);
    const Tensor grad = epilogue().backward(pass).to(dtype);
    const Tensor a = pass.needs_grad(kB) ? pass.input(kA).to(dtype) : Tensor();
    const Tensor& b = pass.input(kB);
    const auto add_product = [&](int input, const Tensor& x, bool trans_x, const Tensor& y,
                                 bool trans_y) {
      if (!pass.needs_grad(input)) return;
      pass.add_grad(input, matmul(x, y,
                                  {trans_x,
                                   trans_y,
                                   {.addend = pass.take_partial_grad(input)},
                                   pass.input_spec(input).dtype}));
    };
    if (trans_b_) {
      add_product(kB, grad, true, a, trans_a_);
    } else {
      add_product(kB, a, !trans_a_, grad, false);
    }
    if (trans_a_) {
      add_product(kA, b, trans_b_, grad, true);
    } else {
      add_product(kA, grad, false, b, !trans_b_);
    }
  }

 private:
  std::shared_ptr<EpilogueOp> copy() const override { return std::make_shared<Matmul>(*this); }

  void multiply(const Context& context, Inputs in, const Tensor& a, const Tensor& b,
                Tensor out) const {
    NEARHOP_RUN(matmul, context,
                {.dtype = a.dtype(),
                 .m = out.rows(),
                 .n = out.cols(),
                 .k = trans_a_ ? a.rows() : a.cols(),
                 .a = a.matrix(),
                 .trans_a = trans_a_,
                 .b = b.matrix(),
                 .trans_b = trans_b_,
                 .epilogue = epilogue().args(in),
                 .out = out.mutable_matrix(),
                 .out_dtype = result_});
  }

  Names names_;
  bool trans_a_;
  bool trans_b_;
  DType result_;
};

constexpr Matmul::Names kLinearNames{"linear", "x", "weight"};

Tensor checked_product(Matmul::Names names, const Tensor& a, const Tensor& b,
                       MatmulOptions options) {
  require_matrix(names.op, names.a, a);
  require_matrix(names.op, names.b, b);
  const DType dtype = product_dtype(a.dtype(), b.dtype(), b.dtype());
  const auto fits = [&](DType given) {
    return given == dtype || (is_half(dtype) && given == DType::kFloat32);
  };
  require(fits(a.dtype()) && fits(b.dtype()), names.op,
          "{} and {} must have one type, found {} and {}", names.a, names.b, a.dtype(), b.dtype());
  const DType result = options.dtype.value_or(dtype);
  require(fits(result), names.op, "a product of {} cannot give {}", dtype, result);
  Matmul op(names, options.trans_a, options.trans_b, options.epilogue, result);
  return call_with_epilogue(std::move(op), std::move(options.epilogue), a, b);
}

class Transpose final : public Op {
 public:
  std::string_view name() const override { return "transpose"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_matrix(name(), "x", in[0]);
    return {{{in[0].cols(), in[0].rows()}, in[0].dtype()}};
  }

  void run_gpu(const Context& context, Inputs in, Outputs out) const override {
    if constexpr (kHasGpu) {
      gpu::transpose(context, {in[0].dtype(), in[0].rows(), in[0].cols(), in[0].matrix(),
                               out[0].mutable_matrix()});
    }
  }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    const auto item = static_cast<std::int64_t>(size_of(in[0].dtype()));
    copy_strided(in[0].matrix().data, std::array{item, item * in[0].row_stride()}, out[0]);
  }

  void backward(Backward& pass) const override { pass.add_grad(0, transpose(pass.take_grad())); }
};

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options) {
  return checked_product({"matmul", "a", "b"}, a, b, std::move(options));
}

Tensor linear(const Tensor& x, const Tensor& weight, Epilogue epilogue) {
  return checked_product(kLinearNames, x, weight,
                         {.trans_b = true, .epilogue = std::move(epilogue)});
}

Tensor linear(const Quantized& x, const Tensor& weight, Epilogue epilogue, DType dtype) {
  const std::string_view name = kLinearNames.op;
  require_matrix(name, "weight", weight);
  require(x.values.defined(), name, "x is missing (undefined, or None)");
  require_spec(name, "x", x.values, {{x.values.rows(), weight.cols()}, DType::kInt8});
  require_spec(name, "the scale of x", x.scale, {{weight.cols()}, DType::kFloat32});
  require(weight.dtype() != DType::kFloat64 && (is_half(dtype) || dtype == DType::kFloat32), name,
          "with an int8 x, weight and the result must be float32 or have 16 bits, found {} and {}",
          weight.dtype(), dtype);
  if (dtype == DType::kFloat16) {  // whose range the scaled weights would leave
    return apply_epilogue(linear(x, weight, {}, DType::kFloat32).to(dtype), std::move(epilogue));
  }
  // The scales go into the weights, which are far fewer than the features.
  const Tensor scaled = mul(transpose(widened(weight)), mul(x.scale, 1.0 / 127));
  Matmul op(kLinearNames, false, false, epilogue, dtype);
  return call_with_epilogue(std::move(op), std::move(epilogue), x.values, scaled);
}

Tensor transpose(const Tensor& x) { return call(Transpose(), x); }

}  // namespace nearhop
