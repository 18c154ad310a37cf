#include <nearhop/ops/norm/kernels.h>
#include <nearhop/ops/simd/targets.h>

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/norm/standardize_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/norm/sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// value_of(i) for each i, and then zeros up to a whole vector.
template <class T, class ValueOf>
Buffer<T> tabulate(const Context& context, std::int64_t count, const ValueOf& value_of) {
  auto values = context.scratch<T>(padded<T>(count));
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<T>(value_of(i));
  std::fill(values.begin() + count, values.end(), T{0});
  return values;
}

template <class T>
Buffer<T> padded_copy(const Context& context, std::int64_t count, const void* values, T if_absent) {
  if (values == nullptr) return tabulate<T>(context, count, [=](auto) { return if_absent; });
  return tabulate<T>(context, count, [=](auto i) { return static_cast<const T*>(values)[i]; });
}

// Reads x with mean 0 and variance 1.
template <class Stored, Per kPer>
struct Standardized {
  using T = Accumulator<Stored>;

  static HWY_INLINE hn::Vec<Tag<T>> at(const T* values, std::int64_t row, std::int64_t j) {
    return kPer == Per::kColumn ? load(Tag<T>(), values + j) : hn::Set(Tag<T>(), values[row]);
  }

  HWY_INLINE hn::Vec<Tag<T>> operator()(std::int64_t row, std::int64_t j,
                                        std::int64_t count) const {
    const auto value = load(Tag<T>(), x.row<Stored>(row) + j, count);
    return hn::Mul(hn::Sub(value, at(mean, row, j)), at(scale, row, j));
  }

  // The result before any ReLU.
  HWY_INLINE hn::Vec<Tag<T>> affine(hn::Vec<Tag<T>> standardized, std::int64_t j) const {
    return hn::MulAdd(standardized, load(Tag<T>(), weight + j), load(Tag<T>(), bias + j));
  }

  // `value`, but 0 where a ReLU would zero `result`.
  HWY_INLINE hn::Vec<Tag<T>> gated(hn::Vec<Tag<T>> value, hn::Vec<Tag<T>> result) const {
    return rectifies ? hn::IfThenZeroElse(hn::Le(result, hn::Zero(Tag<T>())), value) : value;
  }

  MatrixRef x;
  const T* mean;
  const T* scale;
  const T* weight;
  const T* bias;
  bool rectifies;
};

// Calls body(standardized), with its vectors in a form that needs no tests.
template <class Body>
void with_standardized(const Context& context, const Standardization& of, const Body& body) {
  dispatch_real(of.dtype, [&]<class Stored>() {
    using T = Accumulator<Stored>;
    const std::int64_t count = of.per == Per::kColumn ? of.cols : of.rows;
    const auto mean = padded_copy<T>(context, count, of.mean, 0);
    const auto* const variance = static_cast<const T*>(of.variance);
    const auto eps = static_cast<T>(of.eps);
    const auto scale = tabulate<T>(context, count, [variance, eps](std::int64_t i) {
      return 1 / std::sqrt(variance[i] + eps);
    });
    const auto weight = padded_copy<T>(context, of.cols, of.weight, 1);
    const auto bias = padded_copy<T>(context, of.cols, of.bias, 0);
    const auto run = [&]<Per kPer>() {
      body(Standardized<Stored, kPer>{of.x, mean.data(), scale.data(), weight.data(), bias.data(),
                                      of.rectifies});
    };
    if (of.per == Per::kRow) return run.template operator()<Per::kRow>();
    run.template operator()<Per::kColumn>();
  });
}

template <class Stored, Per kPer, class T = Accumulator<Stored>>
HWY_NOINLINE void standardize_rows(const Standardized<Stored, kPer> x, MutableMatrixRef out,
                                   std::int64_t begin, std::int64_t end, std::int64_t cols) {
  for (std::int64_t row = begin; row < end; ++row) {
    each_vector<T>(cols, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      const auto result = x.affine(x(row, j, count), j);
      store(Tag<T>(), x.gated(result, result), out.row<Stored>(row) + j, count);
    });
  }
}

// The gradient, or that of the standardized x, and the standardized x.
template <class Stored, Per kPer, bool kIsWeighted>
struct GradTerms {
  using T = Accumulator<Stored>;

  HWY_INLINE Terms<T> operator()(std::int64_t row, std::int64_t j, std::int64_t count) const {
    const auto standardized = x(row, j, count);
    const auto value =
        x.gated(load(Tag<T>(), grad.row<Stored>(row) + j, count), x.affine(standardized, j));
    return {kIsWeighted ? hn::Mul(value, load(Tag<T>(), x.weight + j)) : value, standardized};
  }

  MatrixRef grad;
  Standardized<Stored, kPer> x;
};

// Takes out of the gradient the parts that would only move the mean and the variance. For columns,
// their sizes are given.
template <class Stored, Per kPer, class T = Accumulator<Stored>>
HWY_NOINLINE void grad_rows(const GradTerms<Stored, kPer, true> terms, const T* shift,
                            const T* stretch, MutableMatrixRef grad_x, std::int64_t begin,
                            std::int64_t end, std::int64_t cols) {
  const Tag<T> d;
  const auto share = splat(d, 1 / static_cast<double>(cols));
  for (std::int64_t row = begin; row < end; ++row) {
    auto row_shift = hn::Zero(d);
    auto row_stretch = hn::Zero(d);
    if constexpr (kPer == Per::kRow) {
      const LaneSums<T> sums = lane_sums<T>(row, cols, terms);
      row_shift = hn::Mul(hn::SumOfLanes(d, sums.values), share);
      row_stretch = hn::Mul(hn::SumOfLanes(d, sums.products), share);
    }
    each_vector<T>(cols, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      const Terms<T> term = terms(row, j, count);
      const auto rest =
          hn::NegMulAdd(term.factor, kPer == Per::kRow ? row_stretch : load(d, stretch + j),
                        hn::Sub(term.value, kPer == Per::kRow ? row_shift : load(d, shift + j)));
      store(d, hn::Mul(rest, terms.x.at(terms.x.scale, row, j)), grad_x.row<Stored>(row) + j,
            count);
    });
  }
}

}  // namespace

void standardize_kernel(const Context& context, const StandardizeArgs& args) {
  const std::int64_t cols = args.of.cols;
  with_standardized(
      context, args.of, [&]<class Stored, Per kPer>(const Standardized<Stored, kPer>& x) {
        parallel_for(args.of.rows, grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
          standardize_rows(x, args.out, begin, end, cols);
        });
      });
}

void standardize_grad_kernel(const Context& context, const StandardizeGradArgs& args) {
  const std::int64_t rows = args.of.rows;
  const std::int64_t cols = args.of.cols;
  with_standardized(
      context, args.of, [&]<class Stored, Per kPer>(const Standardized<Stored, kPer>& x) {
        using T = Accumulator<Stored>;
        // A row's gradient needs no sums down the columns, so it takes no second pass.
        const auto finish_rows = [&](std::int64_t begin, std::int64_t end) {
          if constexpr (kPer == Per::kRow)
            grad_rows<Stored, kPer, T>({args.grad, x}, {}, {}, args.grad_x, begin, end, cols);
        };
        const auto sums =
            column_sums<T>(context, rows, cols, GradTerms<Stored, kPer, false>{args.grad, x},
                           std::cref(finish_rows));
        for (std::int64_t j = 0; j < cols; ++j) {
          static_cast<T*>(args.grad_bias)[j] = static_cast<T>(sums[j].values);
          static_cast<T*>(args.grad_weight)[j] = static_cast<T>(sums[j].products);
        }
        if (kPer == Per::kRow) return;
        const auto means_of = [&](double Sums::* sum) {
          return tabulate<T>(context, cols, [&](std::int64_t j) {
            return args.has_own_moments ? sums[j].*sum * x.weight[j] / static_cast<double>(rows)
                                        : 0;
          });
        };
        const auto shift = means_of(&Sums::values);
        const auto stretch = means_of(&Sums::products);
        parallel_for(rows, grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
          grad_rows<Stored, kPer>({args.grad, x}, shift.data(), stretch.data(), args.grad_x, begin,
                                  end, cols);
        });
      });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(standardize_kernel);
HWY_EXPORT(standardize_grad_kernel);

void standardize(const Context& context, const StandardizeArgs& args) {
  HWY_DYNAMIC_DISPATCH(standardize_kernel)(context, args);
}

void standardize_grad(const Context& context, const StandardizeGradArgs& args) {
  HWY_DYNAMIC_DISPATCH(standardize_grad_kernel)(context, args);
}

}  // namespace nearhop::cpu
#endif
