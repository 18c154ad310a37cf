#include <nearhop/engine/check.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/copy_kernels.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/gpu/runtime.h>
#include <nearhop/engine/op.h>

namespace nearhop {
namespace {

class Copy final : public PortableOp {
 public:
  explicit Copy(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override { return "copy"; }
  OpTraits traits() const override { return {.by_rows = {0}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{in[0].shape(), dtype_}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(copy, context, in[0], out[0]);
  }

  void backward(Backward& pass) const override {
    pass.add_grad(0, pass.take_grad().to(pass.input_spec(0).dtype));
  }

 private:
  DType dtype_;
};

class Fill final : public PortableOp {
 public:
  Fill(const TensorSpec& spec, double value) : spec_(spec), value_(value) {}

  std::string_view name() const override { return "fill"; }
  std::vector<TensorSpec> infer(Inputs /*in*/) const override { return {spec_}; }

  void run(const Context& context, Inputs /*in*/, Outputs out) const override {
    NEARHOP_RUN(fill, context, value_, out[0]);
  }

 private:
  TensorSpec spec_;
  double value_;
};

class Accumulate final : public PortableOp {
 public:
  std::string_view name() const override { return "accumulate"; }
  OpTraits traits() const override { return {.by_rows = {0, 1}, .overwritable = {0, 1}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_spec(name(), "a gradient", in[1], in[0].spec());
    return {in[0].spec()};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(add, context, in[0], in[1], out[0]);
  }
};

// Between the CPU and a GPU, in either direction.
Tensor transfer(const Tensor& contiguous, Device device) {
  Tensor result = Tensor::empty(contiguous.spec(), device);
  if constexpr (kHasGpu) {
    const auto move = device.is_cpu() ? gpu::download : gpu::upload;
    move(Context::current(device.is_cpu() ? contiguous.device() : device),
         result.mutable_matrix().data, contiguous.matrix().data,
         result.numel() * static_cast<std::int64_t>(size_of(result.dtype())));
  }
  return result;
}

}  // namespace

void refuse_conversion(std::int64_t value, DType to) {
  fail("to", "{} does not fit in {}", value, to);
}

void refuse_conversion(double value, DType to) { fail("to", "{} does not fit in {}", value, to); }

Tensor Tensor::full(const TensorSpec& spec, double value, Device device) {
  Tensor result = empty(spec, device);
  if (is_complex(spec.dtype)) {
    require(value == 0, "full", "a {} can be filled only with 0, found {}", spec, value);
    Tensor parts = result.view_as(DType::kFloat32);
    apply_in_place(std::make_shared<const Fill>(parts.spec(), 0), {}, {&parts, 1});
    return result;
  }
  apply_in_place(std::make_shared<const Fill>(spec, value), {}, {&result, 1});
  return result;
}

Tensor Tensor::clone() const { return call(Copy(dtype()), *this); }
Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }
Tensor Tensor::to(DType dtype) const {
  return dtype == this->dtype() ? *this : call(Copy(dtype), *this);
}

Tensor Tensor::to(Device device) const {
  const Device source = this->device();
  if (device == source) return *this;
  require_available(device);
  Tensor values = detach().contiguous();
  if (!source.is_cpu()) values = transfer(values, Device{});
  if (!device.is_cpu()) values = transfer(values, device);
  return with_backward("to", values, {this, 1},
                       [source](Backward& pass) { pass.add_grad(0, pass.take_grad().to(source)); });
}

void Tensor::copy_from(const Tensor& source) {
  require(source.shape() == shape(), "copy_from", "source must have shape {}, found {}", shape(),
          source.shape());
  const Tensor values =
      shares_memory_with(source) ? source.detach().clone() : source.detach().to(device());
  apply_in_place(std::make_shared<const Copy>(dtype()), {&values, 1}, {this, 1});
}

Tensor accumulate(Tensor total, Tensor term) {
  if (!total.defined()) return term;
  return call(Accumulate(), std::move(total), std::move(term));
}

}  // namespace nearhop
