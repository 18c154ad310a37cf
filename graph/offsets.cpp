// Between a row number for each edge and an offset for each row. Where rows are short, a loop over
// each would spend its time on mispredicted branches, so neither direction has one.
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/sorting/scatter.h>
#include <nearhop/graph/sorting/sorting.h>

namespace nearhop {
namespace cpu {
namespace {

constexpr std::int64_t kRunStep = 8;

// Writes the offsets of the rows after row[begin - 1], up to row[end - 1].
void mark_runs(const NodeId* row, std::int64_t begin, std::int64_t end, std::int64_t* offsets) {
  const std::int64_t before = begin > 0 ? row[begin - 1] : -1;
  const std::int64_t last = row[end - 1];
  begin = std::upper_bound(row + begin, row + end, before) - row;
  std::fill(offsets + before + 1, offsets + last + 1, end);
  // Backwards, so that a row keeps its first edge.
  for_each_batch(0, end - begin, [=]<int kSize>(std::int64_t done) {
    const std::int64_t first = end - done - kSize;
    std::array<std::int64_t, kSize> rows{};
    for (int i = 0; i < kSize; ++i) rows[i] = row[first + i];
    if (rows.front() != rows.back()) {
      for (int i = kSize - 1; i > 0; --i) offsets[rows[i]] = first + i;
    }
    offsets[rows.front()] = first;
  });
  // An empty row starts where the next one does.
  for (std::int64_t r = last, next = end; r > before; --r) {
    offsets[r] = next = std::min(offsets[r], next);
  }
}

Tensor expand_offsets(const Context& /*context*/, const Tensor& offsets) {
  const auto* const begin = offsets.data<std::int64_t>();
  const std::int64_t num_dst = offsets.numel() - 1;
  Tensor dst = Tensor::empty({{begin[num_dst]}, DType::kInt32});
  auto* const out = dst.mutable_data<NodeId>();
  const std::int64_t grain = ceil_div(kSortingGrain, 1 + dst.numel() / (num_dst + 1));
  parallel_for(num_dst, grain, [=](std::int64_t first, std::int64_t last) {
    const std::int64_t end = begin[last];
    for (auto row = static_cast<NodeId>(first); row < last; ++row) {
      // A short row writes too far, and the next ones put that right.
      if (begin[row + 1] - begin[row] <= kRunStep && begin[row] + kRunStep <= end) {
        std::fill_n(out + begin[row], kRunStep, row);
      } else {
        std::fill(out + begin[row], out + begin[row + 1], row);
      }
    }
  });
  return dst;
}

Tensor row_lengths(const Context& /*context*/, const Tensor& offsets) {
  const auto* const begin = offsets.data<std::int64_t>();
  Tensor lengths = Tensor::empty({{offsets.numel() - 1}, DType::kInt64});
  auto* const out = lengths.mutable_data<std::int64_t>();
  parallel_each(lengths.numel(), 1,
                [=](std::int64_t row) { out[row] = begin[row + 1] - begin[row]; });
  return lengths;
}

}  // namespace

Tensor offsets_of_sorted(const Tensor& rows, std::int64_t num_rows) {
  const auto* const row = rows.data<NodeId>();
  const std::int64_t count = rows.numel();
  Tensor offsets = Tensor::empty({{num_rows + 1}, DType::kInt64});
  auto* const out = offsets.mutable_data<std::int64_t>();
  parallel_for(count, kSortingGrain,
               [=](std::int64_t begin, std::int64_t end) { mark_runs(row, begin, end, out); });
  std::fill(out + (count > 0 ? row[count - 1] + 1 : 0), out + num_rows + 1, count);
  return offsets;
}

}  // namespace cpu

Tensor expand_offsets(const Tensor& offsets) {
  return NEARHOP_RUN(expand_offsets, Context::current(offsets.device()), offsets);
}

Tensor row_lengths(const Tensor& offsets) {
  return NEARHOP_RUN(row_lengths, Context::current(offsets.device()), offsets);
}

}  // namespace nearhop
