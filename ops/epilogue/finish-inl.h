// Internal, compiled once per SIMD target: the epilogue, on results that are still in cache.
#if defined(NEARHOP_OPS_EPILOGUE_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_EPILOGUE_FINISH_INL_H
#undef NEARHOP_OPS_EPILOGUE_FINISH_INL_H
#else
#define NEARHOP_OPS_EPILOGUE_FINISH_INL_H
#endif

#include <nearhop/ops/epilogue/dropout_hash.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Some columns of `rows` rows of the output: those from `row` on, or those in a list.
struct Patch {
  std::int64_t row;
  std::int64_t col;
  std::int64_t rows;
  std::int64_t cols;
  const std::int32_t* listed_rows = nullptr;
};

/// `v` as it would be after being stored as T.
template <class T, class D>
HWY_INLINE hn::Vec<D> as_stored(D d, hn::Vec<D> v) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::ShiftRight<16>(round_to_bfloat16(d, v))));
  } else if constexpr (std::is_same_v<T, Float16>) {
    std::array<T, kLanes<D>> lanes;
    store(d, v, lanes.data());
    return load(d, lanes.data());
  } else {
    return v;
  }
}

/// Whether, but for the bias, it makes no difference to the epilogue where rows end.
inline bool has_flat_operands(const EpilogueArgs& args, std::int64_t cols) {
  return (args.beta == 0 || args.addend.ld == cols) &&
         (args.gate.data == nullptr || args.gate.ld == cols) &&
         !dropout_hash::numbers_rows(args.dropout_key);
}

/// The rows and columns of a result, and how they are to be written.
struct Destination {
  EpilogueArgs epilogue;
  MutableMatrixRef out;
  std::int64_t cols;
  std::int64_t item_size;
  bool streams;
};

/// Applies an epilogue to patches of sums, which are float or double, and writes them out. Its
/// loops are compiled once, in finish_cpu.cpp, so a kernel does not depend on the type of its
/// output.
template <class Acc>
class Finisher {
 public:
  /// `dtype` is that of `out`: Acc, or for float also a 16-bit type.
  Finisher(const EpilogueArgs& args, DType dtype, MutableMatrixRef out, std::int64_t rows,
           std::int64_t cols, bool may_stream = true);

  /// Whether these columns of each row should bypass the cache.
  bool streams(std::int64_t col, std::int64_t cols) const {
    return to_.streams && col * to_.item_size % kCacheLine == 0 &&
           cols * to_.item_size % kCacheLine == 0;
  }

  /// Row i of the patch is at values + i * ld. Call hwy::FlushStream() after the last.
  void operator()(const Patch& patch, const Acc* values, std::int64_t ld) const {
    if (joined_rows_ > 1 && finishes_joined(patch, values, ld)) return;
    run(to_, patch, values, ld);
  }

 private:
  using Loop = void (*)(const Destination&, const Patch&, const Acc*, std::int64_t);

  static constexpr std::int64_t kJoinedValues = 512;

  void run(const Destination& to, const Patch& patch, const Acc* values, std::int64_t ld) const {
    (patch.cols % kLanes<Tag<Acc>> == 0 ? whole_vectors_ : any_width_)(to, patch, values, ld);
  }
  /// Treats short rows that follow each other as one, if these do.
  bool finishes_joined(const Patch& patch, const Acc* values, std::int64_t ld) const;

  Destination to_;
  Loop any_width_;
  Loop whole_vectors_;
  std::int64_t joined_rows_ = 0;
  std::array<Acc, kJoinedValues> joined_bias_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
