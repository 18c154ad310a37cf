#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/matmul/narrow_relation.h>

#include <array>

namespace nearhop {
namespace {

constexpr int kMostNarrow = 3;

// The rows from `begin` up to `end`, and their relations.
struct NarrowRows {
  // Calls body(relation, first, last) for runs of rows.
  template <class Body>
  void for_each_run(const Body& body) const {
    if (!by_offsets) {
      for (std::int64_t i = begin; i < end; ++i) body(where[i], i, i + 1);
      return;
    }
    for (auto r = std::upper_bound(where, where + relations, begin) - where - 1; where[r] < end;
         ++r) {
      body(r, std::max(where[r], begin), std::min(where[r + 1], end));
    }
  }

  std::int64_t begin;
  std::int64_t end;
  const std::int64_t* where;
  std::int64_t relations;
  bool by_offsets;
};

// Each takes two matrices without gaps, and writes or adds to a third.
using NarrowKernel = void (*)(NarrowRows, const float*, const float*, float*);

template <int kIn, int kOut>
struct Narrow {
  using Weight = std::array<float, std::size_t{kIn} * kOut>;

  static void multiply(NarrowRows rows, const float* x, const float* weights, float* out) {
    rows.for_each_run([=](std::int64_t relation, std::int64_t first, std::int64_t last) {
      Weight w;
      for (int k = 0; k < kIn * kOut; ++k) w[k] = weights[relation * kIn * kOut + k];
      for (std::int64_t i = first; i < last; ++i) {
        std::array<float, kOut> sums;
        for (int j = 0; j < kOut; ++j) {
          sums[j] = x[i * kIn] * w[j];
          for (int k = 1; k < kIn; ++k) sums[j] += x[i * kIn + k] * w[k * kOut + j];
        }
        for (int j = 0; j < kOut; ++j) out[i * kOut + j] = sums[j];
      }
    });
  }

  static void add_outer(NarrowRows rows, const float* x, const float* grad, float* totals) {
    rows.for_each_run([=](std::int64_t relation, std::int64_t first, std::int64_t last) {
      float* const total = totals + relation * kIn * kOut;
      Weight sums;
      for (int k = 0; k < kIn * kOut; ++k) sums[k] = total[k];
      for (std::int64_t i = first; i < last; ++i) {
        for (int k = 0; k < kIn; ++k) {
          for (int j = 0; j < kOut; ++j) sums[k * kOut + j] += x[i * kIn + k] * grad[i * kOut + j];
        }
      }
      for (int k = 0; k < kIn * kOut; ++k) total[k] = sums[k];
    });
  }
};

NarrowKernel narrow_kernel(std::int64_t in, std::int64_t out, bool is_outer) {
  static constexpr auto kKernels = []<int... kPair>(std::integer_sequence<int, kPair...>) {
    return std::array{
        std::pair(&Narrow<kPair / kMostNarrow + 1, kPair % kMostNarrow + 1>::multiply,
                  &Narrow<kPair / kMostNarrow + 1, kPair % kMostNarrow + 1>::add_outer)...};
  }(std::make_integer_sequence<int, kMostNarrow * kMostNarrow>());
  const auto [multiply, add_outer] = kKernels.at((in - 1) * kMostNarrow + out - 1);
  return is_outer ? add_outer : multiply;
}

// For each relation, x^T grad over its rows.
class NarrowWeightGrad final : public Op {
 public:
  enum : std::uint8_t { kX, kGrad, kWhere };

  NarrowWeightGrad(std::int64_t relations, bool by_offsets)
      : relations_(relations), by_offsets_(by_offsets) {}

  std::string_view name() const override { return "relation_matmul_grad"; }
  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{{relations_, in[kX].cols(), in[kGrad].cols()}}};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    const std::int64_t size = out[0].numel();
    const std::int64_t grain = std::max<std::int64_t>(4096, 16 * size);
    const auto partial = context.scratch<float>(ceil_div(in[kX].rows(), grain) * size);
    const NarrowKernel kernel = narrow_kernel(in[kX].cols(), in[kGrad].cols(), true);
    const auto* const where = in[kWhere].data<std::int64_t>();
    const auto* const x = in[kX].data<float>();
    const auto* const grad = in[kGrad].data<float>();
    parallel_for(in[kX].rows(), grain, [&](std::int64_t begin, std::int64_t end) {
      // Apart from the other threads' cache lines.
      std::vector<float> sums(size);
      kernel({begin, end, where, relations_, by_offsets_}, x, grad, sums.data());
      std::ranges::copy(sums, &partial[begin / grain * size]);
    });
    auto* const total = out[0].mutable_data<float>();
    std::fill_n(total, size, 0);
    for (std::int64_t part = 0; part < partial.size(); part += size) {
      std::transform(total, total + size, &partial[part], total, std::plus<>());
    }
  }

 private:
  std::int64_t relations_;
  bool by_offsets_;
};

class NarrowProduct final : public Op {
 public:
  enum : std::uint8_t { kX, kWeight, kWhere };

  NarrowProduct(bool by_offsets, bool transposes)
      : by_offsets_(by_offsets), transposes_(transposes) {}

  std::string_view name() const override {
    return by_offsets_ ? "segment_matmul" : "relation_matmul";
  }
  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{{in[kX].rows(), in[kWeight].shape()[transposes_ ? 1 : 2]}}};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    const std::int64_t relations = in[kWeight].rows();
    const std::int64_t inner = in[kX].cols();
    const std::int64_t outer = out[0].cols();
    const auto* weights = in[kWeight].data<float>();
    const auto turned = context.scratch<float>(transposes_ ? in[kWeight].numel() : 0);
    for (std::int64_t first = 0; first < turned.size(); first += inner * outer) {
      for (std::int64_t k = 0; k < inner * outer; ++k) {
        turned[first + k] = weights[first + k % outer * inner + k / outer];
      }
    }
    if (transposes_) weights = turned.data();
    const NarrowKernel kernel = narrow_kernel(inner, outer, false);
    const auto* const where = in[kWhere].data<std::int64_t>();
    const auto* const x = in[kX].data<float>();
    auto* const result = out[0].mutable_data<float>();
    parallel_for(in[kX].rows(), grain_for(inner * outer),
                 [&](std::int64_t begin, std::int64_t end) {
                   kernel({begin, end, where, relations, by_offsets_}, x, weights, result);
                 });
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved{.inputs = {kWhere}};
    if (inputs_needing_grad.contains(kX)) saved.inputs.add(kWeight);
    if (inputs_needing_grad.contains(kWeight)) saved.inputs.add(kX);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad().contiguous();
    const std::int64_t relations = pass.input_spec(kWeight).shape.rows();
    // Again, since borrowed memory may have been edited unnoticed.
    const Tensor where =
        by_offsets_ ? offsets_of_rows(name(), pass.input(kWhere), grad.rows())
                    : index_below(name(), "relation", pass.input(kWhere), relations, "relation");
    if (pass.needs_grad(kWeight)) {
      const NarrowWeightGrad op(relations, by_offsets_);
      pass.add_grad(kWeight, call(op, pass.input(kX).contiguous(), grad, where));
    }
    if (pass.needs_grad(kX)) {
      const NarrowProduct op(by_offsets_, true);
      pass.add_grad(kX, call(op, grad, pass.input(kWeight).contiguous(), where));
    }
  }

 private:
  bool by_offsets_;
  bool transposes_;
};

}  // namespace

bool is_narrow_product(const Tensor& x, const Tensor& weight) {
  return x.device().is_cpu() && x.dtype() == DType::kFloat32 && weight.numel() > 0 &&
         std::max(weight.shape()[1], weight.shape()[2]) <= kMostNarrow;
}

Tensor multiply_narrow(const Tensor& x, const Tensor& weight, const Tensor& where,
                       bool by_offsets) {
  return call(NarrowProduct(by_offsets, false), x.contiguous(), weight.contiguous(), where);
}

}  // namespace nearhop
