#include <nearhop/engine/parallel.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/epilogue/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/epilogue/dropout-inl.h>
#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/simd/widen-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void finish_stored(const Finisher<Accumulator<T>>& finish, const Patch& patch, const T* x,
                   std::int64_t x_ld) {
  if constexpr (kIsHalf<T>) {
    constexpr std::int64_t kRoom = 2048;
    alignas(kCacheLine) std::array<float, kRoom> values;
    for (std::int64_t j = 0; j < patch.cols; j += kRoom) {
      const std::int64_t cols = std::min(kRoom, patch.cols - j);
      const std::int64_t ld = round_up(cols, kLanes<Tag<T>>);
      for (std::int64_t i = 0; i < patch.rows; i += kRoom / ld) {
        const std::int64_t rows = std::min(kRoom / ld, patch.rows - i);
        widen_block(x + i * x_ld + j, x_ld, rows, cols, values.data(), ld);
        finish({patch.row + i, patch.col + j, rows, cols}, values.data(), ld);
      }
    }
  } else {
    finish(patch, x, x_ld);
  }
  hwy::FlushStream();
}

template <class T>
void apply_typed(const ApplyEpilogueArgs& args) {
  const EpilogueArgs& epilogue = args.epilogue;
  const bool flat = epilogue.bias == nullptr && args.x.ld == args.cols &&
                    args.out.ld == args.cols && has_flat_operands(epilogue, args.cols);
  // Streaming only slows a pass that has just read the same lines.
  const Finisher<Accumulator<T>> finish(epilogue, args.out_dtype.value_or(args.dtype), args.out,
                                        args.rows, args.cols, args.x.data != args.out.data);
  if (flat) {
    parallel_runs(args.rows, args.cols, true, [&](std::int64_t, std::int64_t col, std::int64_t n) {
      finish_stored(finish, {0, col, 1, n}, args.x.row<T>(0) + col, 0);
    });
    return;
  }
  parallel_for(args.rows, grain_for(args.cols), [&](std::int64_t begin, std::int64_t end) {
    finish_stored(finish, {begin, 0, end - begin, args.cols}, args.x.row<T>(begin), args.x.ld);
  });
}

// The derivative of each activation, in terms of its output y.
template <class D>
HWY_INLINE hn::Vec<D> slope(D d, Activation activation, hn::Vec<D> y) {
  const auto one = splat(d, 1);
  if (activation == Activation::kSigmoid) return hn::Mul(y, hn::Sub(one, y));
  if (activation == Activation::kTanh) return hn::NegMulAdd(y, y, one);
  const auto below_zero = activation == Activation::kElu ? hn::Add(y, one) : splat(d, kLeakySlope);
  return hn::IfThenElse(hn::Le(y, hn::Zero(d)), below_zero, one);
}

// Also adds each row's result to `column_sums`, if that is given.
template <class T>
void grad_patch(const EpilogueGradArgs args, Patch patch, Accumulator<T>* column_sums) {
  const Tag<T> d;
  const Activation activation = args.epilogue.activation;
  const DropoutMask mask(args.epilogue);
  const auto scale = splat(d, mask.scale());
  const auto unscale = splat(d, 1 - args.epilogue.dropout);
  for (std::int64_t row = patch.row; row < patch.row + patch.rows; ++row) {
    const std::int64_t position =
        dropout_hash::row_position(args.epilogue.dropout_key, row, args.cols);
    for (std::int64_t j = patch.col; j < patch.col + patch.cols; j += kLanes<Tag<T>>) {
      const std::int64_t left = patch.col + patch.cols - j;
      auto grad = load(d, args.grad.row<T>(row) + j, left);
      if (activation == Activation::kRelu) {
        // A dropped value is zero like a negative one, so the mask need not be drawn again.
        const auto out = load(d, args.out.row<T>(row) + j, left);
        grad = hn::IfThenZeroElse(hn::Le(out, hn::Zero(d)), hn::Mul(grad, scale));
      } else {
        if (args.epilogue.dropout > 0) grad = hn::Mul(grad, mask.factors(d, position + j));
        if (activation != Activation::kNone) {
          const auto out = load(d, args.out.row<T>(row) + j, left);
          grad = hn::Mul(grad, slope(d, activation, hn::Mul(out, unscale)));
        }
      }
      if (args.grad_result.data != nullptr) store(d, grad, args.grad_result.row<T>(row) + j, left);
      if (column_sums != nullptr)
        store(d, hn::Add(load(d, column_sums + j), as_stored<T>(d, grad)), column_sums + j);
    }
  }
}

// The same sums, for a gradient that needs no other work. Memory is read in order.
template <class T>
void sum_run(const T* grad, std::int64_t count, Accumulator<T>* sums) {
  const Tag<T> d;
  each_vector<T>(count, [&](std::int64_t j, std::int64_t left) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    store(d, hn::Add(load(d, sums + j), load(d, grad + j, left)), sums + j);
  });
}

template <class T>
void grad_typed(const Context& context, const EpilogueGradArgs& args) {
  const std::int64_t cols = args.cols;
  const bool flat =
      args.grad.ld == cols && (args.grad_result.data == nullptr || args.grad_result.ld == cols) &&
      (args.out.data == nullptr || args.out.ld == cols) && has_flat_operands(args.epilogue, cols);
  if (args.grad_bias == nullptr) {
    parallel_runs(args.rows, cols, flat, [&](std::int64_t row, std::int64_t col, std::int64_t n) {
      grad_patch<T>(args, {row, col, 1, n}, nullptr);
    });
    return;
  }
  if (cols == 0) return;
  // Short rows are summed as if several were one, which fills the vectors.
  const std::int64_t short_rows = cols > 4 ? 16 : 64;
  const std::int64_t joined = cols > 128 ? 1 : short_rows;
  constexpr std::int64_t kMaxBlocks = 256;
  const std::int64_t block =
      round_up(std::max({grain_for(cols), ceil_div(args.rows, kMaxBlocks), 16L}), joined);
  const std::int64_t num_blocks = ceil_div(args.rows, block);
  const std::int64_t ld =
      round_up(joined * cols + kLanes<Tag<T>>, kCacheLine / sizeof(Accumulator<T>));
  const auto all_sums = context.scratch<Accumulator<T>>(num_blocks * ld);
  const bool only_sums = args.grad_result.data == nullptr &&
                         args.epilogue.activation == Activation::kNone &&
                         args.epilogue.dropout == 0;
  parallel_for(args.rows, block, [&](std::int64_t begin, std::int64_t end) {
    Accumulator<T>* const sums = all_sums.data() + begin / block * ld;
    std::fill_n(sums, ld, 0);
    const std::int64_t step = flat ? joined : 1;
    for (std::int64_t row = begin; row < end; row += step) {
      const std::int64_t count = std::min(step, end - row) * cols;
      Accumulator<T>* const place = flat ? sums : sums + row % joined * cols;
      if (only_sums) {
        sum_run(args.grad.row<T>(row), count, place);
      } else {
        grad_patch<T>(args, {row, 0, 1, count}, place);
      }
    }
    for (std::int64_t half = joined / 2; half > 0; half /= 2)
      sum_run(sums + half * cols, half * cols, sums);
  });
  const Tag<T> d;
  for (std::int64_t j = 0; j < cols; j += kLanes<Tag<T>>) {
    auto total = hn::Zero(d);
    for (std::int64_t b = 0; b < num_blocks; ++b)
      total = hn::Add(total, load(d, &all_sums[b * ld + j]));
    store(d, total, static_cast<Accumulator<T>*>(args.grad_bias) + j, cols - j);
  }
}

}  // namespace

void apply_kernel(const ApplyEpilogueArgs& args) {
  dispatch_real(args.dtype, [&]<class T>() { apply_typed<T>(args); });
}

void grad_kernel(const Context& context, const EpilogueGradArgs& args) {
  dispatch_real(args.dtype, [&]<class T>() { grad_typed<T>(context, args); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(apply_kernel);
HWY_EXPORT(grad_kernel);

void apply_epilogue(const Context& /*context*/, const ApplyEpilogueArgs& args) {
  HWY_DYNAMIC_DISPATCH(apply_kernel)(args);
}

void epilogue_grad(const Context& context, const EpilogueGradArgs& args) {
  HWY_DYNAMIC_DISPATCH(grad_kernel)(context, args);
}

}  // namespace nearhop::cpu
#endif
