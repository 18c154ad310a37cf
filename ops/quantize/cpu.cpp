// The loops are plain C++, which the compiler vectorises for each instruction set.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/quantize/kernels.h>
#include <nearhop/ops/rows/widening.h>
#include <nearhop/ops/simd/targets.h>

#include <bit>
#include <limits>
#include <mutex>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/quantize/cpu.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

// Without their signs, floats' bits are ordered as their magnitudes are, with infinity and then NaN
// above all others.
void widen_range(const float* x, std::int64_t count, std::int32_t* largest) {
  for (std::int64_t j = 0; j < count; ++j) {
    largest[j] = std::max(largest[j], std::bit_cast<std::int32_t>(x[j]) & 0x7FFF'FFFF);
  }
}

void round_to_levels(const float* x, const float* divisors, std::int64_t count, std::int8_t* out) {
  // No float this large has a fraction, so the addition rounds. Unlike lrint(), it is vectorised.
  constexpr float kWhole = 0x1.8p23F;
  constexpr auto kZero = std::bit_cast<std::int32_t>(kWhole);
  constexpr auto kMost = static_cast<std::int32_t>(kQuantizedRange);
  for (std::int64_t j = 0; j < count; ++j) {
    // Positive floats are ordered as their bits, and the bits of the others are negative.
    const auto bits = std::bit_cast<std::int32_t>(x[j] / divisors[j] * kQuantizedRange + kWhole);
    const std::int32_t raised = bits < kZero - kMost ? kZero - kMost : bits;
    out[j] = static_cast<std::int8_t>(raised > kZero + kMost ? kZero + kMost : raised);
  }
}

void scale_levels(const std::int8_t* x, const float* steps, std::int64_t count, float* out) {
  for (std::int64_t j = 0; j < count; ++j) out[j] = static_cast<float>(x[j]) * steps[j];
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(widen_range);
HWY_EXPORT(round_to_levels);
HWY_EXPORT(scale_levels);

namespace {

// Narrow rows are taken this many at a time where they have no gaps, so that they fill vectors.
std::int64_t rows_per_run(std::int64_t rows, std::int64_t cols) {
  constexpr std::int64_t kRunCols = 1024;
  const std::int64_t most = kRunCols / std::max<std::int64_t>(cols, 1);
  return std::max<std::int64_t>(std::min<std::int64_t>(std::bit_floor<std::uint64_t>(most), rows),
                                1);
}

// A number for each column of each row of a run.
std::vector<float> repeated(const float* per_column, std::int64_t rows, std::int64_t cols) {
  std::vector<float> run(rows_per_run(rows, cols) * cols);
  std::copy_n(per_column, cols, run.begin());
  for (std::int64_t size = cols; size < std::ssize(run); size *= 2) {
    std::copy_n(run.begin(), std::min(size, std::ssize(run) - size), run.begin() + size);
  }
  return run;
}

// Calls visit(first row, elements) for each run of the first `count` of a matrix's `rows`.
template <class Visit>
void each_run(std::int64_t count, std::int64_t rows, std::int64_t cols, bool has_no_gaps,
              const Visit& visit) {
  const std::int64_t step = has_no_gaps ? rows_per_run(rows, cols) : 1;
  for (std::int64_t row = 0; row < count; row += step) {
    visit(row, std::min(step, count - row) * cols);
  }
}

}  // namespace

void column_range(const Context& /*context*/, const ColumnRangeArgs& args) {
  const std::int64_t cols = args.x.cols;
  const auto kernel = HWY_DYNAMIC_DISPATCH(widen_range);
  std::fill_n(args.out, cols, 0);
  std::mutex merging;
  parallel_for(args.rows, 4 * grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::int32_t> largest(rows_per_run(args.rows, cols) * cols);
    in_float32({end - begin, {}, args.x.from(begin), {}}, false, [&](const RowOperands& chunk) {
      each_run(chunk.count, args.rows, cols, chunk.a.is_dense(),
               [&](std::int64_t row, std::int64_t count) {
                 kernel(chunk.a.row<float>(row), count, largest.data());
               });
    });
    for (std::int64_t i = std::ssize(largest) - 1; i >= cols; --i) {
      largest[i - cols] = std::max(largest[i - cols], largest[i]);
    }
    const std::scoped_lock lock(merging);
    kernel(args.out, cols, largest.data());
    std::transform(largest.begin(), largest.begin() + cols, args.out,
                   [](std::int32_t bits) { return std::bit_cast<float>(bits); });
  });
}

void quantize(const Context& /*context*/, const QuantizeArgs& args) {
  const std::int64_t cols = args.x.cols;
  const auto kernel = HWY_DYNAMIC_DISPATCH(round_to_levels);
  std::vector<float> divisors = repeated(args.scale, args.rows, cols);
  for (float& divisor : divisors) {
    divisor = divisor == 0 ? std::numeric_limits<float>::infinity() : divisor;
  }
  parallel_for(args.rows, grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
    in_float32({end - begin, {}, args.x.from(begin), {}}, false, [&](const RowOperands& chunk) {
      each_run(chunk.count, args.rows, cols, chunk.a.is_dense() && args.out.is_dense(),
               [&](std::int64_t row, std::int64_t count) {
                 kernel(chunk.a.row<float>(row), divisors.data(), count,
                        args.out.row<std::int8_t>(begin + row));
               });
      begin += chunk.count;
    });
  });
}

void dequantize(const Context& context, const QuantizeArgs& args) {
  const std::int64_t cols = args.x.cols;
  const auto kernel = HWY_DYNAMIC_DISPATCH(scale_levels);
  const auto steps = repeated(steps_of(context, args.scale, cols).data(), args.rows, cols);
  parallel_for(args.rows, grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
    in_float32({end - begin, args.out.from(begin), {}, {}}, false, [&](const RowOperands& chunk) {
      each_run(chunk.count, args.rows, cols, args.x.is_dense() && chunk.out.is_dense(),
               [&](std::int64_t row, std::int64_t count) {
                 kernel(args.x.row<std::int8_t>(begin + row), steps.data(), count,
                        chunk.out.row<float>(row));
               });
      begin += chunk.count;
    });
  });
}

Buffer<float> steps_of(const Context& context, const float* scale, std::int64_t cols) {
  auto steps = context.scratch<float>(cols);
  for (std::int64_t j = 0; j < cols; ++j) steps[j] = scale[j] / kQuantizedRange;
  return steps;
}

}  // namespace nearhop::cpu
#endif
