// Where rows are shorter than a vector, listing each edge's two rows would cost more than combining
// them. So a destination's row stays in registers while its sources pass.
#include <nearhop/ops/edges/walk.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/edges/ends_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/rows/combine-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// A row is one vector, or two that overlap.
template <Combine kOp, class D>
HWY_NOINLINE void combine_short_ends(D d, const EdgeBatch& batch, const Traversal& traversal,
                                     const CombineArgs args) {
  constexpr std::int64_t kSegmentsAhead = 8;
  const std::int64_t ahead =
      args.a.is_scattered ? std::min(batch.sources_beyond(), kMaxRowsAhead) : 0;
  const std::int64_t last = args.out.cols - kLanes<D>;
  const auto slope = splat(d, args.negative_slope);
  const std::span<const Segment> segments = batch.segments();
  const auto row_at_dst = [&](const Segment& segment) {
    return args.b.matrix.row<float>(traversal.dst_of(segment));
  };
  const NodeId* src = batch.sources();
  float* out = args.out.matrix.row<float>(0);
  for (std::int64_t i = 0; i < std::ssize(segments); ++i) {
    if (args.b.is_scattered && i + kSegmentsAhead < std::ssize(segments)) {
      prefetch(row_at_dst(segments[i + kSegmentsAhead]));
    }
    const float* const b = row_at_dst(segments[i]);
    const auto head = load(d, b);
    const auto tail = load(d, b + last);
    for (const NodeId* const end = src + segments[i].length; src != end; ++src) {
      if (ahead > 0) prefetch(args.a.matrix.row<float>(src[ahead]));
      const float* const a = args.a.matrix.row<float>(*src);
      store(d, evaluate<kOp>(load(d, a), head, slope), out);
      if (kLanes<D> > 1 && last > 0)
        store(d, evaluate<kOp>(load(d, a + last), tail, slope), out + last);
      out += args.out.matrix.ld;
    }
  }
}

}  // namespace

// `a` and `b` are the whole matrices. Returns whether there is a loop for them.
bool short_ends_kernel(const EdgeBatch& batch, const Traversal& traversal,
                       const CombineArgs& args) {
  constexpr std::int64_t kVector = kLanes<Tag<float>>;
  if (args.out.cols >= kVector) return false;
  with_lanes<float, std::max<std::int64_t>(kVector / 2, 1)>(args.out.cols, [&](auto d) {
    if (args.op == Combine::kAdd)
      return combine_short_ends<Combine::kAdd>(d, batch, traversal, args);
    if (args.op == Combine::kMul)
      return combine_short_ends<Combine::kMul>(d, batch, traversal, args);
    combine_short_ends<Combine::kLeakySum>(d, batch, traversal, args);
  });
  return true;
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(short_ends_kernel);

Rows EdgeBatch::combine_ends(CombineArgs args, bool a_is_at_src) {
  Rows of_src = a_is_at_src ? args.a : args.b;
  Rows of_dst = a_is_at_src ? args.b : args.a;
  const bool commutes =
      args.op == Combine::kAdd || args.op == Combine::kMul || args.op == Combine::kLeakySum;
  const auto is_float = [](const Rows& rows) { return rows.dtype == DType::kFloat32; };
  if (commutes && args.out.cols > 0 && args.out.index == nullptr && is_float(args.out) &&
      is_float(of_src) && is_float(of_dst)) {
    CombineArgs whole{args.dtype, args.op, size_, args.out, of_src, of_dst, args.negative_slope};
    // Beside a kernel's other rows, even these are pushed out of the cache.
    whole.a.is_scattered = outgrows_core(of_src, 4 * walk_.graph_.num_src());
    whole.b.is_scattered = !is_in_csr_order();
    if (HWY_DYNAMIC_DISPATCH(short_ends_kernel)(*this, walk_.traversal_, whole)) return args.out;
  }
  if (of_src.exists()) of_src = at_src(of_src);
  if (of_dst.exists()) of_dst = at_dst(of_dst);
  args.a = a_is_at_src ? of_src : of_dst;
  args.b = a_is_at_src ? of_dst : of_src;
  cpu::combine(args);
  return args.out;
}

}  // namespace nearhop::cpu
#endif
