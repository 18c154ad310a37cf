#include <nearhop/engine/parallel.h>
#include <nearhop/ops/quantize/kernels.h>
#include <nearhop/ops/rows/widening.h>

#include <bit>
#include <limits>
#include <mutex>
#include <vector>

namespace nearhop::cpu {
namespace {

// Calls visit(row number, its floats) for some rows of x.
template <class Visit>
void each_float_row(const Rows& x, std::int64_t begin, std::int64_t end, const Visit& visit) {
  in_float32({end - begin, {}, x.from(begin), {}}, false, [&](const RowOperands& chunk) {
    for (std::int64_t i = 0; i < chunk.count; ++i) visit(begin++, chunk.a.row<float>(i));
  });
}

// These are ordered as the magnitudes are, with infinity and then NaN above all others.
std::int32_t magnitude_bits(float value) {
  return std::bit_cast<std::int32_t>(value) & std::numeric_limits<std::int32_t>::max();
}

// No float this large has a fraction, so the addition rounds. Unlike lrint(), it is vectorised.
std::int8_t nearest_level(float value) {
  constexpr float kWhole = 0x1.8p23F;
  const float clamped = std::min(std::max(value, -kQuantizedRange), kQuantizedRange);
  return static_cast<std::int8_t>(std::bit_cast<std::int32_t>(clamped + kWhole));
}

}  // namespace

void column_range(const Context& /*context*/, const ColumnRangeArgs& args) {
  const std::int64_t cols = args.x.cols;
  std::fill_n(args.out, cols, 0);
  std::mutex merging;
  parallel_for(args.rows, 8 * grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::int32_t> largest(cols);
    each_float_row(args.x, begin, end, [cols, own = largest.data()](std::int64_t, const float* x) {
      for (std::int64_t j = 0; j < cols; ++j) own[j] = std::max(own[j], magnitude_bits(x[j]));
    });
    const std::scoped_lock lock(merging);
    for (std::int64_t j = 0; j < cols; ++j) {
      args.out[j] = std::bit_cast<float>(std::max(largest[j], magnitude_bits(args.out[j])));
    }
  });
}

void quantize(const Context& /*context*/, const QuantizeArgs& args) {
  std::vector<float> divisors(args.scale, args.scale + args.x.cols);
  std::ranges::replace(divisors, 0.0F, std::numeric_limits<float>::infinity());
  parallel_for(args.rows, grain_for(args.x.cols), [&](std::int64_t begin, std::int64_t end) {
    each_float_row(args.x, begin, end, [&](std::int64_t row, const float* x) {
      // Stores of bytes may alias anything but a local.
      auto* const out = args.out.row<std::int8_t>(row);
      const float* const divisor = divisors.data();
      for (std::int64_t j = 0, cols = args.x.cols; j < cols; ++j) {
        out[j] = nearest_level(x[j] / divisor[j] * kQuantizedRange);
      }
    });
  });
}

void dequantize(const Context& context, const QuantizeArgs& args) {
  const auto steps = steps_of(context, args.scale, args.x.cols);
  parallel_combine(context, {DType::kFloat32,
                             Combine::kMul,
                             args.rows,
                             args.out,
                             args.x,
                             {{steps.data(), 0}, args.x.cols, DType::kFloat32}});
}

Buffer<float> steps_of(const Context& context, const float* scale, std::int64_t cols) {
  auto steps = context.scratch<float>(cols);
  for (std::int64_t j = 0; j < cols; ++j) steps[j] = scale[j] / kQuantizedRange;
  return steps;
}

}  // namespace nearhop::cpu
