#include <nearhop/engine/allocator.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/index/direct.h>
#include <nearhop/ops/index/kernels.h>

#include <cstring>

namespace nearhop::cpu {
namespace {

template <std::int64_t kBytes>
void copy_short_rows(std::int64_t count, const MutableRows& out, const Rows& x) {
  const auto item = static_cast<std::int64_t>(size_of(x.dtype));
  const std::int64_t from_step = x.matrix.ld * item;
  const std::int64_t to_step = out.matrix.ld * item;
  const auto* const from = static_cast<const std::byte*>(x.matrix.data);
  auto* const to = static_cast<std::byte*>(out.matrix.data);
  const auto copy_each = [count](std::byte* next, std::int64_t step, const auto source) {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(next + i * step, source(i), kBytes);
  };
  const std::int64_t* const index = x.index;
  if (index == nullptr) {
    copy_each(to, to_step, [=](std::int64_t i) { return from + i * from_step; });
  } else if (from_step == kBytes && to_step == kBytes) {
    copy_each(to, kBytes, [=](std::int64_t i) { return from + index[i] * kBytes; });
  } else {
    copy_each(to, to_step, [=](std::int64_t i) { return from + index[i] * from_step; });
  }
}

}  // namespace

void copy_rows(std::int64_t count, const MutableRows& out, const Rows& x, bool bypasses_cache) {
  // From this length on, memcpy repays its call: it aligns its stores, whatever the row's place.
  constexpr std::size_t kLongRow = 2048;
  const std::size_t item = size_of(x.dtype);
  const std::size_t bytes = x.cols * item;
  const bool can_stream = bypasses_cache && bytes % kCacheLine == 0;
  if (bytes >= kLongRow && !can_stream) {
    const auto* const from = static_cast<const std::byte*>(x.matrix.data);
    auto* const to = static_cast<std::byte*>(out.matrix.data);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t row = x.index != nullptr ? x.index[i] : i;
      std::memcpy(to + i * out.matrix.ld * item, from + row * x.matrix.ld * item, bytes);
    }
    return;
  }
  switch (bytes) {
    case 4:
      return copy_short_rows<4>(count, out, x);
    case 8:
      return copy_short_rows<8>(count, out, x);
    case 12:
      return copy_short_rows<12>(count, out, x);
    case 16:
      return copy_short_rows<16>(count, out, x);
    default:
      combine({x.dtype, Combine::kCopy, count, out, x, {}, 0, bypasses_cache});
  }
}

void gather(const Context& /*context*/, const GatherArgs& args) {
  Rows x = args.x;
  x.is_scattered = is_far(args.size, x);
  const bool bypasses_cache = outgrows_cache(x.dtype, args.count * x.cols);
  parallel_for(args.count, grain_for(x.cols), [&](std::int64_t begin, std::int64_t end) {
    copy_rows(end - begin, args.out.from(begin), x.from(begin), bypasses_cache);
  });
}

bool is_far(std::int64_t rows, const Rows& matrix) {
  const auto item = static_cast<std::int64_t>(size_of(matrix.dtype));
  return rows * matrix.cols * item > cache_sizes().shared / 4;
}

}  // namespace nearhop::cpu
