// Dot products of one head, read as SpMM reads: by its plan, with the destination's row held in
// registers while its sources pass. A row too wide for that is cut into tiles, by its width alone,
// so that no plan changes the order of a sum.
#include <nearhop/ops/sddmm/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/sddmm/dot_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/lane_sums-inl.h>
#include <nearhop/ops/spmm/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr int kTileVectors = [] {
  if (!kHasVectors) return 4;
  return std::is_same_v<T, float> ? kVectorRegisters / 2 : 8;
}();
// The products of about this many edges are collected, and then written out.
constexpr std::int64_t kBatchEdges = 1024;

template <class Acc>
struct Products {
  const Traversal& order;
  Tile tile;
  MatrixRef x_dst;
  Acc* out;
  std::int64_t lines_ahead;
};

// Each tile after the first adds to what is there.
template <class T>
HWY_NOINLINE void write_products(const Products<T>& job, const Segment* begin, const Segment* end,
                                 const T* products, std::int64_t count) {
  const Tag<T> d;
  const bool adds = job.tile.col > 0;
  const auto write = [=](const T* from, T* to, std::int64_t size) HWY_ATTR {
    for (std::int64_t i = 0; i < size; i += kLanes<Tag<T>>) {
      const auto product = load(d, from + i);
      store(d, adds ? hn::Add(load(d, to + i, size - i), product) : product, to + i, size - i);
    }
  };
  T* const out = job.out;
  if (job.order.in_csr_order) return write(products, out + begin->first_edge, count);
  for (; begin != end; products += begin++->length) {
    write(products, out + begin->first_edge, begin->length);
  }
}

template <int kVectors, class T, class D, class Acc>
HWY_NOINLINE void multiply_run(D d, const Products<Acc>& job, const Runs::Run run) {
  constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
  constexpr std::int64_t kLines = ceil_div(kVectors * kLanes<D>, kPerLine);
  constexpr std::int64_t kSegmentsAhead = 12;
  constexpr std::int64_t kUnfinished = 128;
  const Tile tile = job.tile;
  const T* const x = tile.x.row<T>(0);
  const std::int64_t ld = tile.x.matrix.ld;
  const std::int64_t cols = tile.x.cols;
  const MatrixRef x_dst = job.x_dst;
  const bool straddles = 2 * kVectors * kLanes<D> > kPerLine && !has_aligned_rows(x, ld);
  const std::int64_t ahead =
      std::min({job.lines_ahead / (kLines + (straddles ? 1 : 0)), 128L, run.edges_beyond});
  // The last vector overlaps the one before, and has those lanes masked.
  const std::int64_t last_own = cols - kLanes<D>;
  const std::int64_t last = tile.is_packed ? (kVectors - 1) * kLanes<D> : last_own;
  const auto is_repeated = hn::FirstN(d, kVectors * kLanes<D> - cols);

  HWY_ALIGN Acc lanes[kUnfinished * kLanes<D>]{};
  HWY_ALIGN Acc products[kBatchEdges + kMaxPieceEdges + kUnfinished];
  std::int64_t unfinished = 0;
  std::int64_t finished = 0;
  const auto finish = [&]() HWY_ATTR NEARHOP_ALWAYS_INLINE {
    for (std::int64_t i = 0; i < unfinished; i += kLanes<Tag<T>>) {
      hn::Store(sums_of_groups<kLanes<D>>(Tag<T>(), lanes + i * kLanes<D>), Tag<T>(),
                products + finished + i);
    }
    finished += std::exchange(unfinished, 0);
  };

  const NodeId* src = run.src;
  const Segment* unwritten = run.begin;
  for (const Segment* next = run.begin; next != run.end;) {
    if (run.end - next > kSegmentsAhead) {
      const Segment& later = next[kSegmentsAhead];
      const T* const row = x_dst.row<T>(job.order.dst_of(later)) + tile.col;
      NEARHOP_UNROLL for (int line = 0; line < kLines; ++line) hwy::Prefetch(row + line * kPerLine);
      hwy::Prefetch(row + cols - 1);
      hwy::Prefetch(job.out + later.first_edge);
      hwy::Prefetch(job.out + later.first_edge + later.length);
    }
    const Segment segment = *next++;
    const T* const own_row = x_dst.row<T>(job.order.dst_of(segment)) + tile.col;
    hn::Vec<D> own[kVectors];
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      own[v] = load(d, own_row + (v + 1 < kVectors ? v * kLanes<D> : last_own));
    }
    for (const NodeId* const end = src + segment.length; src != end;) {
      const std::int64_t count = std::min<std::int64_t>(end - src, kUnfinished - unfinished);
      Acc* to = lanes + unfinished * kLanes<D>;
      for (const NodeId* const stop = src + count; src != stop; ++src, to += kLanes<D>) {
        const T* const later = x + src[ahead] * ld;
        NEARHOP_UNROLL for (int line = 0; line < kLines; ++line)
            hwy::Prefetch(later + line * kPerLine);
        if (straddles) hwy::Prefetch(later + cols - 1);
        const T* const row = x + *src * ld;
        auto sum = hn::Mul(own[kVectors - 1], load(d, row + last));
        if (kVectors > 1) sum = hn::IfThenZeroElse(is_repeated, sum);
        NEARHOP_UNROLL for (int v = 0; v + 1 < kVectors; ++v) {
          sum = hn::MulAdd(own[v], load(d, row + v * kLanes<D>), sum);
        }
        hn::Store(sum, d, to);
      }
      unfinished += count;
      if (unfinished == kUnfinished) finish();
    }
    if (finished < kBatchEdges && next != run.end) continue;
    finish();
    write_products(job, std::exchange(unwritten, next), next, products, std::exchange(finished, 0));
  }
}

template <class T>
void dot_typed(const Context& context, const SddmmArgs& args) {
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const Structure& structure = args.graph->structure();
  const std::int64_t vectors = ceil_div(args.x_src.cols, kVector);
  const std::int64_t tile_cols = ceil_div(vectors, ceil_div(vectors, kTileVectors<T>)) * kVector;
  const SpmmPlan plan = plan_spmm({&structure, args.x_src, {.feature_tile = tile_cols}});
  const Traversal& order = traversal(structure, plan.traversal);
  for_each_tile(context, structure, plan, args.x_src, 1, [&](const Tile& tile, Runs& runs) {
    const Products<Accumulator<T>> job{order, tile, args.x_dst.matrix,
                                       args.out.row<Accumulator<T>>(0),
                                       lines_ahead(structure.num_src(), tile.x)};
    with_lanes<T>(tile.x.cols, [&]<class D>(D d) {
      const auto multiply = [&]<int kVectors>() {
        while (const auto run = runs.next()) multiply_run<kVectors, T>(d, job, *run);
      };
      if constexpr (kLanes<D> == kVector || std::is_same_v<T, float>) {
        with_constant<kLanes<D> == kVector ? kTileVectors<T> : 2>(ceil_div(tile.x.cols, kLanes<D>),
                                                                  multiply);
      } else {
        multiply.template operator()<kLanes<D> == 1 ? 1 : 2>();  // the second may be all masked
      }
    });
  });
}

}  // namespace

void dot_kernel(const Context& context, const SddmmArgs& args) {
  dispatch_real(args.dtype, [&]<class T>() { dot_typed<T>(context, args); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(dot_kernel);

void dot_in_csr_order(const Context& context, const SddmmArgs& args) {
  if (args.graph->num_edges() > 0) HWY_DYNAMIC_DISPATCH(dot_kernel)(context, args);
}

}  // namespace nearhop::cpu
#endif
