// The loops of Finisher, for each type of output.
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/epilogue/finish_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/epilogue/dropout-inl.h>
#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/simd/ends-inl.h>
#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class D>
HWY_NOINLINE hn::Vec<D> activate_smooth(D d, Activation activation, hn::Vec<D> x) {
  if (activation == Activation::kSigmoid) return sigmoid(d, x);
  if (activation == Activation::kTanh) return tanh(d, x);
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), x, expm1_nonpositive(d, x));
}

// Each of these passes NaN on.
template <class D>
HWY_INLINE hn::Vec<D> activate(D d, Activation activation, hn::Vec<D> x) {
  const auto is_negative = hn::Le(x, hn::Zero(d));
  if (activation == Activation::kNone) return x;
  if (activation == Activation::kRelu) return hn::IfThenZeroElse(is_negative, x);
  if (activation == Activation::kLeakyRelu) {
    return hn::IfThenElse(is_negative, hn::Mul(x, splat(d, kLeakySlope)), x);
  }
  return activate_smooth(d, activation, x);
}

// The 16-bit halves of a cache line meet in the processor's write buffer.
template <class D, class T>
HWY_INLINE void stream_as(D d, hn::Vec<D> v, T* to) {
  if constexpr (!kIsHalf<T>) {
    stream(d, v, to);
  } else if constexpr (kLanes<D> * sizeof(T) >= 16) {
    hn::Stream(narrow<T>(d, v), hn::Rebind<std::uint16_t, D>(), &to->bits);
  } else {
    store(d, v, to);
  }
}

// `v` is rounded first, to give the bits of the two passes that this stands for.
template <class T, class D, class V>
HWY_INLINE V gated(D d, V v, V gate, V scale) {
  return hn::IfThenZeroElse(hn::Le(gate, hn::Zero(d)), hn::Mul(as_stored<T>(d, v), scale));
}

constexpr Activation kAnyActivation = Activation::kElu;

// Without the calls of the other activations, the constants stay in registers.
template <class T, Activation kActivation>
void finish(const Destination& to, const Patch& given, const Accumulator<T>* values,
            std::int64_t ld) {
  // Vector stores may alias anything, so whatever the loop reads is copied first.
  const Tag<T> d;
  const Patch patch{given.row, given.col, given.rows, given.cols, given.listed_rows};
  const MutableMatrixRef all = to.out;
  const EpilogueArgs args = to.epilogue;
  const DropoutMask mask(args);
  const Activation activation = kActivation == kAnyActivation ? args.activation : kActivation;
  const auto alpha = splat(d, args.alpha);
  const auto beta = splat(d, args.beta);
  const auto gate_scale = splat(d, args.gate_scale);
  const auto* const bias = static_cast<const Accumulator<T>*>(args.bias);
  const bool streaming = to.streams && has_aligned_rows(all.row<T>(0) + patch.col, patch.cols);
  const bool drops = args.dropout > 0;
  for (std::int64_t i = 0; i < patch.rows; ++i, values += ld) {
    const std::int64_t row = patch.listed_rows != nullptr ? patch.listed_rows[i] : patch.row + i;
    const T* const addend = args.beta != 0 ? args.addend.row<T>(row) + patch.col : nullptr;
    T* const out = all.row<T>(row) + patch.col;
    const std::int64_t position =
        dropout_hash::row_position(args.dropout_key, row, to.cols) + patch.col;
    // read(x) gives the vector that starts at x.
    const auto result = [&](std::int64_t j, const auto& read) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      auto v = hn::Mul(read(values + j), alpha);
      if (addend != nullptr) v = hn::Add(v, hn::Mul(read(addend + j), beta));
      if (bias != nullptr) v = hn::Add(v, read(bias + patch.col + j));
      v = activate(d, activation, v);
      if (drops) {
        std::array<Accumulator<T>, kLanes<Tag<T>>> factors;
        store(d, mask.factors(d, position + j), factors.data());
        v = hn::Mul(v, read(factors.data()));
      }
      if (args.gate.data == nullptr) return v;
      return gated<T>(d, v, read(args.gate.row<T>(row) + patch.col + j), gate_scale);
    };
    std::int64_t j = 0;
    for (; j + kLanes<Tag<T>> <= patch.cols; j += kLanes<Tag<T>>) {
      const auto v =
          result(j, [&](const auto* x) HWY_ATTR NEARHOP_ALWAYS_INLINE { return load(d, x); });
      if (streaming) {
        stream_as(d, v, out + j);
      } else {
        store(d, v, out + j);
      }
    }
    const std::int64_t left = patch.cols - j;
    if (left == 0) continue;
    const auto v = result(
        j, [&](const auto* x) HWY_ATTR NEARHOP_ALWAYS_INLINE { return load_ends(d, x, left); });
    store_ends(d, v, out + j, left);
  }
}

enum class LastStep : std::uint8_t { kNone, kDropout, kGate };

// Whole vectors, with at most a ReLU: nearly all of training. The general loop's tests and
// constants would cost more than this work.
template <class T, LastStep kLast>
void finish_whole(const Destination& to, const Patch& given, const Accumulator<T>* values,
                  std::int64_t ld) {
  const Tag<T> d;
  const hn::Rebind<std::uint32_t, Tag<T>> du;
  const Patch patch{given.row, given.col, given.rows, given.cols, given.listed_rows};
  const EpilogueArgs& args = to.epilogue;
  const DropoutMask mask(kLast == LastStep::kDropout ? args : EpilogueArgs{});
  const auto alpha = splat(d, args.alpha);
  const auto beta = splat(d, args.beta);
  const auto threshold = splat(d, mask.threshold());
  const auto scale = splat(d, kLast == LastStep::kGate ? args.gate_scale : mask.scale());
  const auto* const bias = static_cast<const Accumulator<T>*>(args.bias);
  const bool rectifies = args.activation == Activation::kRelu;
  const bool streaming = to.streams && has_aligned_rows(to.out.row<T>(0) + patch.col, patch.cols);
  for (std::int64_t i = 0; i < patch.rows; ++i, values += ld) {
    const std::int64_t row = patch.listed_rows != nullptr ? patch.listed_rows[i] : patch.row + i;
    const T* const addend = args.beta != 0 ? args.addend.row<T>(row) : nullptr;
    const T* const gate = kLast == LastStep::kGate ? args.gate.row<T>(row) : nullptr;
    T* const out = to.out.row<T>(row);
    std::uint64_t position = 0;
    if constexpr (kLast == LastStep::kDropout) {
      position = dropout_hash::row_position(args.dropout_key, row, to.cols) + patch.col;
      if (mask.upper_of(position) != mask.upper_of(position + patch.cols)) [[unlikely]] {
        finish<T, kAnyActivation>(to, {row, patch.col, 1, patch.cols}, values, ld);
        continue;
      }
    }
    auto counter = hn::Add(hn::Set(du, dropout_hash::low(position)), hn::Iota(du, 0));
    const auto upper = hn::Set(du, mask.upper_of(position));
    for (std::int64_t col = patch.col; col < patch.col + patch.cols; col += kLanes<Tag<T>>) {
      auto v = hn::Mul(load(d, values + (col - patch.col)), alpha);
      if (addend != nullptr) v = hn::Add(v, hn::Mul(load(d, addend + col), beta));
      if (bias != nullptr) v = hn::Add(v, load(d, bias + col));
      if (rectifies) v = activate(d, Activation::kRelu, v);
      if constexpr (kLast == LastStep::kDropout) {
        v = hn::Mul(v, mask.factors(d, counter, upper, threshold, scale));
        counter = hn::Add(counter, hn::Set(du, kLanes<Tag<T>>));
      } else if constexpr (kLast == LastStep::kGate) {
        v = gated<T>(d, v, load(d, gate + col), scale);
      }
      if (streaming) {
        stream_as(d, v, out + col);
      } else {
        store(d, v, out + col);
      }
    }
  }
}

template <class T>
auto general_loop(const EpilogueArgs& args) {
  if (args.activation == Activation::kNone) return &finish<T, Activation::kNone>;
  return &finish<T, kAnyActivation>;
}

template <class T>
auto whole_vector_loop(const EpilogueArgs& args) {
  if (args.activation != Activation::kNone && args.activation != Activation::kRelu)
    return general_loop<T>(args);
  if (args.gate.data != nullptr) return &finish_whole<T, LastStep::kGate>;
  return args.dropout > 0 ? &finish_whole<T, LastStep::kDropout>
                          : &finish_whole<T, LastStep::kNone>;
}

}  // namespace

template <class Acc>
Finisher<Acc>::Finisher(const EpilogueArgs& args, DType dtype, MutableMatrixRef out,
                        std::int64_t rows, std::int64_t cols, bool may_stream)
    : to_{args, out, cols, static_cast<std::int64_t>(size_of(dtype)), false} {
  dispatch_real(dtype, [&]<class T>() {
    if constexpr (std::is_same_v<Accumulator<T>, Acc>) {
      // An output that will not stay in cache need not be read into it first.
      to_.streams = may_stream && rows * cols * to_.item_size > cache_sizes().shared / 4 &&
                    has_aligned_rows(out.row<T>(0), out.ld) &&
                    (args.beta == 0 || args.addend.data != out.data) && args.gate.data != out.data;
      any_width_ = general_loop<T>(args);
      whole_vectors_ = whole_vector_loop<T>(args);
    } else {
      throw_unsupported(dtype, "the type of the sums, or a 16-bit type for float32 sums");
    }
  });
  const bool is_flat = out.ld == cols && has_flat_operands(args, cols);
  if (!is_flat || cols == 0 || cols > 2 * kLanes<Tag<Acc>> || rows < kLanes<Tag<Acc>>) return;
  joined_rows_ = std::min(kJoinedValues / cols / kLanes<Tag<Acc>> * kLanes<Tag<Acc>>, rows);
  if (args.bias == nullptr) return;
  std::copy_n(static_cast<const Acc*>(args.bias), cols, joined_bias_.data());
  for (std::int64_t done = cols; done < joined_rows_ * cols; done *= 2) {
    std::copy_n(joined_bias_.data(), std::min(done, joined_rows_ * cols - done),
                &joined_bias_[done]);
  }
}

template <class Acc>
bool Finisher<Acc>::finishes_joined(const Patch& patch, const Acc* values, std::int64_t ld) const {
  const Tag<Acc> d;
  const std::int64_t cols = patch.cols;
  if (cols != to_.cols || patch.rows < 2 || (ld != cols && cols > kLanes<Tag<Acc>>)) return false;
  const std::int32_t* const listed = patch.listed_rows;
  if (listed != nullptr) {
    std::int32_t gaps = 0;
    for (std::int64_t i = 1; i < patch.rows; ++i) gaps |= listed[i] - listed[i - 1] - 1;
    if (gaps != 0) return false;
  }
  const std::int64_t first = listed != nullptr ? listed[0] : patch.row;
  Destination to = to_;
  if (to.epilogue.bias != nullptr) to.epilogue.bias = joined_bias_.data();
  std::array<Acc, kJoinedValues + kLanes<Tag<Acc>>> spare;
  for (std::int64_t row = 0; row < patch.rows; row += joined_rows_) {
    const std::int64_t rows = std::min(joined_rows_, patch.rows - row);
    const Acc* const from = values + row * ld;
    for (std::int64_t i = 0; i < rows && ld != cols; ++i)
      store(d, load(d, from + i * ld, (rows - 1 - i) * ld + cols), &spare[i * cols]);
    run(to, {first + row, 0, 1, rows * cols}, ld == cols ? from : spare.data(), 0);
  }
  return true;
}

template class Finisher<float>;
template class Finisher<double>;

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
