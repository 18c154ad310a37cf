#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/skipgram/kernels.h>

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/skipgram/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/lane_sums-inl.h>
#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

using Floats = Tag<float>;
using Vector = hn::Vec<Floats>;
constexpr std::int64_t kVector = kLanes<Floats>;
// The others whose scores against the centres are found at once.
constexpr std::int64_t kTile = kVectorRegisters / 8;
constexpr std::int64_t kMaxOthers = round_up(2 * kMaxWindow + kCentres + kMaxNegatives, kTile);

// Some centres, and the contexts and negatives that they meet. Values for pairs are
// [other][centre].
struct Group {
  void add(const float* row, float* grad) {
    others[count] = row;
    other_grads[count++] = grad;
  }

  const float* centres[kCentres];
  const float* others[kMaxOthers];
  float* other_grads[kMaxOthers];
  std::int64_t count;
  // How often each pair counts as a positive, and how often in all.
  HWY_ALIGN float positives[kMaxOthers * kCentres];
  HWY_ALIGN float totals[kMaxOthers * kCentres];
  // Each pair's score, and then the gradient with respect to that.
  HWY_ALIGN float slopes[kMaxOthers * kCentres];
};

void find_slopes(Group& group, std::int64_t width) {
  const Floats d;
  constexpr std::int64_t kPairs = kTile * kCentres;
  for (std::int64_t first = 0; first < group.count; first += kTile) {
    Vector sums[kPairs];
    NEARHOP_UNROLL
    for (Vector& sum : sums) sum = hn::Zero(d);
    for (std::int64_t col = 0; col < width; col += kVector) {
      Vector centres[kCentres];
      NEARHOP_UNROLL
      for (std::int64_t c = 0; c < kCentres; ++c) centres[c] = hn::Load(d, group.centres[c] + col);
      NEARHOP_UNROLL
      for (std::int64_t pair = 0; pair < kPairs; ++pair) {
        const Vector other = hn::Load(d, group.others[first + pair / kCentres] + col);
        sums[pair] = hn::MulAdd(other, centres[pair % kCentres], sums[pair]);
      }
    }
    HWY_ALIGN float lanes[kPairs * kVector];
    NEARHOP_UNROLL
    for (std::int64_t pair = 0; pair < kPairs; ++pair) {
      hn::Store(sums[pair], d, lanes + pair * kVector);
    }
    for (std::int64_t pair = 0; pair < kPairs; pair += kVector) {
      hn::Store(sums_of_groups<kVector>(d, lanes + pair * kVector), d,
                group.slopes + first * kCentres + pair);
    }
  }
  for (std::int64_t pair = 0; pair < group.count * kCentres; pair += kVector) {
    // Far from 0, a slope would be a denormal, which is slow.
    const Vector score = hn::Max(hn::Load(d, group.slopes + pair), splat(d, -20));
    const Vector slope = hn::NegMulAdd(hn::Load(d, group.totals + pair), sigmoid(d, score),
                                       hn::Load(d, group.positives + pair));
    hn::Store(slope, d, group.slopes + pair);
  }
}

// Both products in one pass, with a slice of the centres and of their gradients in registers.
void spread_slopes(const Group& group, std::int64_t width, float* centre_grads) {
  const Floats d;
  constexpr std::int64_t kSlice = kVectorRegisters / 16;
  const std::int64_t count = group.count;
  for (std::int64_t col = 0; col < width; col += kSlice * kVector) {
    Vector centres[kCentres * kSlice];
    Vector grads[kCentres * kSlice];
    NEARHOP_UNROLL
    for (std::int64_t i = 0; i < kCentres * kSlice; ++i) {
      centres[i] = hn::Load(d, group.centres[i / kSlice] + col + i % kSlice * kVector);
      grads[i] = hn::Zero(d);
    }
    for (std::int64_t other = 0; other < count; ++other) {
      const float* const row = group.others[other] + col;
      float* const row_grad = group.other_grads[other] + col;
      Vector slopes[kCentres];
      NEARHOP_UNROLL
      for (std::int64_t c = 0; c < kCentres; ++c) {
        slopes[c] = hn::Set(d, group.slopes[other * kCentres + c]);
      }
      NEARHOP_UNROLL
      for (std::int64_t v = 0; v < kSlice; ++v) {
        const Vector values = hn::Load(d, row + v * kVector);
        Vector grad = hn::Load(d, row_grad + v * kVector);
        NEARHOP_UNROLL
        for (std::int64_t c = 0; c < kCentres; ++c) {
          grads[c * kSlice + v] = hn::MulAdd(slopes[c], values, grads[c * kSlice + v]);
          grad = hn::MulAdd(slopes[c], centres[c * kSlice + v], grad);
        }
        hn::Store(grad, d, row_grad + v * kVector);
      }
    }
    NEARHOP_UNROLL
    for (std::int64_t i = 0; i < kCentres * kSlice; ++i) {
      hn::Store(grads[i], d, centre_grads + i / kSlice * width + col + i % kSlice * kVector);
    }
  }
}

// The group whose centres begin at position `first` of the walk.
void gather_group(const WalkGradientArgs& args, std::int64_t first, Group& group) {
  const std::int64_t width = args.width;
  const std::int64_t length = std::ssize(args.walk);
  const std::int64_t reach = 1 + args.key.below(first, args.window);
  const std::int64_t begin = std::max<std::int64_t>(first - reach, 0);
  const std::int64_t end = std::min(first + kCentres + reach, length);
  const std::int64_t first_negative = first / kStretch * args.num_negatives;
  group.count = 0;
  for (std::int64_t at = begin; at < end; ++at) {
    group.add(args.contexts + args.walk[at] * width, args.context_grads + at * width);
  }
  for (std::int64_t at = first_negative; at < first_negative + args.num_negatives; ++at) {
    group.add(args.contexts + args.negatives[at] * width, args.negative_grads + at * width);
  }
  const std::int64_t num_real = group.count;
  while (group.count % kTile != 0) group.add(group.others[0], group.other_grads[0]);

  std::fill_n(group.positives, group.count * kCentres, 0.0F);
  float negative_totals[kCentres]{};
  for (std::int64_t c = 0; c < kCentres; ++c) {
    const std::int64_t centre = first + c;
    group.centres[c] = args.centres + args.walk[std::min(centre, length - 1)] * width;
    if (centre >= length) continue;
    const std::int64_t low = std::max(centre - reach, begin);
    const std::int64_t high = std::min(centre + reach + 1, end);
    for (std::int64_t at = low; at < high; ++at) group.positives[(at - begin) * kCentres + c] = 1;
    group.positives[(centre - begin) * kCentres + c] = 0;
    negative_totals[c] = static_cast<float>(high - low - 1) * args.negative_weight;
  }
  std::copy_n(group.positives, group.count * kCentres, group.totals);
  for (std::int64_t other = end - begin; other < num_real; ++other) {
    std::copy_n(negative_totals, kCentres, group.totals + other * kCentres);
  }
}

void prefetch_rows(const float* rows, std::int64_t width, std::span<const NodeId> nodes,
                   std::int64_t begin, std::int64_t count) {
  for (std::int64_t at = begin; at < std::min(begin + count, std::ssize(nodes)); ++at) {
    prefetch_row(rows + nodes[at] * width, width);
  }
}

}  // namespace

void walk_gradients_kernel(const WalkGradientArgs& args) {
  const std::int64_t width = args.width;
  const std::int64_t length = std::ssize(args.walk);
  const std::span negatives(args.negatives, ceil_div(length, kStretch) * args.num_negatives);
  const std::int64_t negatives_per_group = ceil_div(args.num_negatives * kCentres, kStretch);
  prefetch_rows(args.centres, width, args.walk, 0, kCentres);
  prefetch_rows(args.contexts, width, args.walk, 0, kCentres + args.window);
  prefetch_rows(args.contexts, width, negatives, 0, args.num_negatives);
  std::fill_n(args.context_grads, length * width, 0.0F);
  std::fill_n(args.negative_grads, std::ssize(negatives) * width, 0.0F);

  Group group;
  for (std::int64_t first = 0; first < length; first += kCentres) {
    prefetch_rows(args.centres, width, args.walk, first + kCentres, kCentres);
    gather_group(args, first, group);
    prefetch_rows(args.contexts, width, args.walk, first + kCentres + args.window, kCentres);
    find_slopes(group, width);
    prefetch_rows(args.contexts, width, negatives,
                  args.num_negatives + first / kCentres * negatives_per_group, negatives_per_group);
    spread_slopes(group, width, args.centre_grads + first * width);
  }
}

void ascend_kernel(const AscendArgs& given) {
  const AscendArgs args = given;  // nothing can alias a local copy
  const Floats d;
  constexpr std::size_t kAhead = 4;
  const std::int64_t width = args.width;
  const auto grad_at = [&](std::int32_t link) { return args.grads + args.links[link].row * width; };
  for (std::size_t i = 0; i < args.nodes.size(); ++i) {
    const LinkedNode later = args.nodes[std::min(i + kAhead, args.nodes.size() - 1)];
    prefetch_row(args.vectors + later.node * width, width);
    prefetch_row(grad_at(later.first_link), width);
    prefetch(args.squares + later.node);

    const auto [node, first_link] = args.nodes[i];
    const float* total = grad_at(first_link);
    float count = 1;
    for (auto link = args.links[first_link].next; link >= 0; link = args.links[link].next) {
      ++count;
      const float* const grad = grad_at(link);
      for (std::int64_t col = 0; col < width; col += kVector) {
        hn::Store(hn::Add(hn::Load(d, total + col), hn::Load(d, grad + col)), d,
                  args.scratch + col);
      }
      total = args.scratch;
    }
    Vector squares = hn::Zero(d);
    for (std::int64_t col = 0; col < width; col += kVector) {
      squares = hn::MulAdd(hn::Load(d, total + col), hn::Load(d, total + col), squares);
    }
    args.squares[node] += hn::GetLane(hn::SumOfLanes(d, squares));
    const float rate = args.rate / std::sqrt(args.squares[node]);
    const Vector step = hn::Set(d, rate);
    const Vector kept = hn::Set(d, 1 / (1 + rate * args.decay * count));
    float* const row = args.vectors + node * width;
    for (std::int64_t col = 0; col < width; col += kVector) {
      const Vector moved = hn::MulAdd(step, hn::Load(d, total + col), hn::Load(d, row + col));
      hn::Store(hn::Mul(moved, kept), d, row + col);
    }
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(walk_gradients_kernel);
HWY_EXPORT(ascend_kernel);

void walk_gradients(const WalkGradientArgs& args) {
  HWY_DYNAMIC_DISPATCH(walk_gradients_kernel)(args);
}

void ascend(const AscendArgs& args) { HWY_DYNAMIC_DISPATCH(ascend_kernel)(args); }

}  // namespace nearhop::cpu
#endif
