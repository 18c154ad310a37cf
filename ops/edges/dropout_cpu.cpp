#include <nearhop/ops/edges/dropout.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/edges/dropout_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/epilogue/dropout-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// What a row's last vector spills is overwritten by the next row.
template <class T>
void fill_mask(const EdgeDropoutArgs& args) {
  const Tag<T> d;
  const DropoutMask mask({.dropout = args.probability, .dropout_key = args.key});
  const std::int64_t cols = args.out.cols;
  T* out = args.out.row<T>(0);
  for (const Segment segment : args.segments) {
    // Edges whose positions follow one another.
    const std::int64_t run = dropout_hash::numbers_rows(args.key) ? 1 : segment.length;
    for (std::int64_t edge = 0; edge < segment.length; edge += run, out += run * cols) {
      const std::int64_t position =
          dropout_hash::row_position(args.key, segment.first_edge + edge, cols);
      for (std::int64_t i = 0; i < run * cols; i += kLanes<Tag<T>>) {
        store(d, mask.factors(d, position + i), out + i);
      }
    }
  }
}

}  // namespace

void mask_kernel(const EdgeDropoutArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() { fill_mask<T>(args); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(mask_kernel);

void edge_dropout_mask(const EdgeDropoutArgs& args) { HWY_DYNAMIC_DISPATCH(mask_kernel)(args); }

}  // namespace nearhop::cpu
#endif
