#include <nearhop/engine/check.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>

#include <cstring>
#include <limits>

namespace nearhop {
namespace {

// Calls body(row, col, count) on runs of elements that are adjacent in all of `tensors`.
template <class Body>
void for_each_run(std::initializer_list<const Tensor*> tensors, const Body& body) {
  const Shape& shape = (*tensors.begin())->shape();
  parallel_runs(shape.rows(), shape.cols(), std::ranges::all_of(tensors, &Tensor::is_contiguous),
                body);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                (std::is_floating_point_v<From> || sizeof(From) > sizeof(To))) {
    // The lowest value is a power of two, so both bounds are exact in From.
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::lowest());
    if (!(value >= kLowest && value < -kLowest)) {
      fail("to", "{} does not fit in {}", value, dtype_of<To>());
    }
  }
  return static_cast<To>(value);
}

class Copy final : public Op {
 public:
  explicit Copy(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override { return "copy"; }
  OpTraits traits() const override { return {.row_wise = true}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{in[0].shape(), dtype_}}; }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    const MatrixRef from = in[0].matrix();
    const MutableMatrixRef to = out[0].mutable_matrix();
    const auto copy = [&]<class From, class To = From>() {
      for_each_run({in.data(), out.data()},
                   [&](std::int64_t row, std::int64_t col, std::int64_t count) {
                     const From* const source = from.row<From>(row) + col;
                     To* const target = to.row<To>(row) + col;
                     if constexpr (std::is_same_v<From, To>) {
                       std::memcpy(target, source, count * sizeof(To));
                     } else {
                       for (std::int64_t i = 0; i < count; ++i) target[i] = convert<To>(source[i]);
                     }
                   });
    };
    if (in[0].dtype() == dtype_) {
      dispatch_bits(dtype_, copy);
      return;
    }
    dispatch_any(in[0].dtype(), [&]<class From>() {
      dispatch_any(dtype_, [&]<class To>() { copy.template operator()<From, To>(); });
    });
  }

  void backward(Backward& pass) const override {
    pass.add_grad(0, pass.take_grad().to(pass.input_spec(0).dtype));
  }

 private:
  DType dtype_;
};

class Fill final : public Op {
 public:
  Fill(const TensorSpec& spec, double value) : spec_(spec), value_(value) {}

  std::string_view name() const override { return "fill"; }
  std::vector<TensorSpec> infer(Inputs /*in*/) const override { return {spec_}; }

  void run_cpu(const Context& /*context*/, Inputs /*in*/, Outputs out) const override {
    const MutableMatrixRef to = out[0].mutable_matrix();
    dispatch_any(spec_.dtype, [&]<class T>() {
      const T value = convert<T>(value_);
      for_each_run({out.data()}, [&](std::int64_t row, std::int64_t col, std::int64_t count) {
        std::fill_n(to.row<T>(row) + col, count, value);
      });
    });
  }

 private:
  TensorSpec spec_;
  double value_;
};

class Accumulate final : public Op {
 public:
  std::string_view name() const override { return "accumulate"; }
  OpTraits traits() const override { return {.row_wise = true, .overwritable = {0, 1}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_spec(name(), "a gradient", in[1], in[0].spec());
    return {in[0].spec()};
  }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    const MatrixRef a = in[0].matrix();
    const MatrixRef b = in[1].matrix();
    const MutableMatrixRef sum = out[0].mutable_matrix();
    dispatch_float(in[0].dtype(), [&]<class T>() {
      for_each_run({in.data(), &in[1]}, [&](std::int64_t row, std::int64_t col, std::int64_t n) {
        const T* const first = a.row<T>(row) + col;
        std::transform(first, first + n, b.row<T>(row) + col, sum.row<T>(row) + col, std::plus{});
      });
    });
  }
};

}  // namespace

Tensor Tensor::full(const TensorSpec& spec, double value, Device device) {
  Tensor result = empty(spec, device);
  apply_in_place(Fill(spec, value), {}, {&result, 1});
  return result;
}

Tensor Tensor::clone() const { return call(Copy(dtype()), *this); }
Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }
Tensor Tensor::to(DType dtype) const {
  return dtype == this->dtype() ? *this : call(Copy(dtype), *this);
}

Tensor Tensor::to(Device device) const {
  require_available(device);
  return *this;
}

void Tensor::copy_from(const Tensor& source) {
  require(source.shape() == shape(), "copy_from", "source must have shape {}, found {}", shape(),
          source.shape());
  const Tensor values = shares_memory_with(source) ? source.detach().clone() : source;
  apply_in_place(Copy(dtype()), {&values, 1}, {this, 1});
}

void copy_strided(const void* data, std::span<const std::int64_t> byte_strides, Tensor& target) {
  if (target.numel() == 0) return;
  const MutableMatrixRef out = target.mutable_matrix();
  const Shape& shape = target.shape();
  std::array<std::int64_t, Shape::kMaxRank> stride{};
  std::ranges::copy(byte_strides, stride.begin());
  // Sixteen rows side by side use up each cache line of a column-major source.
  constexpr std::int64_t kBand = 16;
  const std::int64_t grain = round_up(grain_for(shape.cols()), kBand);
  dispatch_bits(target.dtype(), [&]<class T>() {
    parallel_for(shape.rows(), grain, [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; begin += kBand) {
        T* next = out.row<T>(begin);
        const auto copy_column = [ld = out.ld, step = stride[0], begin,
                                  rows = std::min(kBand, end - begin)](const std::byte* column,
                                                                       T* to) {
          for (std::int64_t row = 0; row < rows; ++row) {
            std::memcpy(to + row * ld, column + (begin + row) * step, sizeof(T));
          }
        };
        for (std::int64_t i = 0; i < shape[1]; ++i) {
          for (std::int64_t j = 0; j < shape[2]; ++j) {
            for (std::int64_t k = 0; k < shape[3]; ++k) {
              copy_column(static_cast<const std::byte*>(data) + i * stride[1] + j * stride[2] +
                              k * stride[3],
                          next++);
            }
          }
        }
      }
    });
  });
}

Tensor accumulate(Tensor total, Tensor term) {
  if (!total.defined()) return term;
  return call(Accumulate(), std::move(total), std::move(term));
}

}  // namespace nearhop
