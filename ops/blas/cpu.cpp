#include <nearhop/engine/parallel.h>
#include <nearhop/ops/blas/elements.h>

#include <algorithm>
#include <array>
#include <vector>

namespace nearhop::cpu {
namespace {

// Whether the run has a fault, by arithmetic that is vectorised: each difference that must not be
// negative is or-ed into one number.
template <class From>
bool has_bad_index(const ShiftIndicesArgs& args, std::int64_t begin, std::int64_t end) {
  using Bits = std::make_unsigned_t<From>;
  const auto* const from = static_cast<const From*>(args.from);
  const auto least = static_cast<Bits>(std::max<std::int64_t>(-args.shift, 0));
  const auto most = static_cast<Bits>(
      std::min<std::int64_t>(args.most - args.shift, std::numeric_limits<From>::max()));
  Bits signs = 0;
  for (std::int64_t i = begin; i < end; ++i) {
    const auto index = static_cast<Bits>(from[i]);
    signs |= index | (index - least) | (most - index);
  }
  for (std::int64_t i = std::max<std::int64_t>(begin, 1); args.are_offsets && i < end; ++i) {
    signs |= static_cast<Bits>(from[i]) - static_cast<Bits>(from[i - 1]);
  }
  return static_cast<From>(signs) < 0 || blas::is_bad_index<From>(args, begin) ||
         blas::is_bad_index<From>(args, end - 1);
}

template <class From, class To>
std::int64_t shift_run(const ShiftIndicesArgs& args, std::int64_t begin, std::int64_t end) {
  if (has_bad_index<From>(args, begin, end)) {
    for (; begin < end; ++begin) {
      if (blas::is_bad_index<From>(args, begin)) return begin;
    }
  }
  if (args.to != nullptr) {
    const auto* const from = static_cast<const From*>(args.from);
    std::transform(from + begin, from + end, static_cast<To*>(args.to) + begin,
                   [shift = args.shift](From index) { return blas::shifted<To>(index, shift); });
  }
  return args.count;
}

template <class Update>
void update_run(const UpdateMatrixArgs& args, std::int64_t row, std::int64_t col,
                std::int64_t count) {
  const Update update(args);
  if (update.changes_nothing()) return;
  constexpr std::int64_t kBatch = 128;
  std::array<typename Update::Value, kBatch> values;
  for (const std::int64_t end = col + count; col < end; col += kBatch) {
    const std::int64_t size = std::min(kBatch, end - col);
    if (update.reads_product()) {
      for (std::int64_t j = 0; j < size; ++j) values[j] = update.product(row, col + j);
      for (std::int64_t j = 0; j < size; ++j) values[j] = update.scaled(values[j]);
    } else {
      std::fill_n(values.begin(), size, typename Update::Value{});
    }
    for (std::int64_t j = 0; j < size; ++j) update.finish(row, col + j, values[j]);
  }
}

}  // namespace

void update_matrix(const Context& /*context*/, const UpdateMatrixArgs& args) {
  const auto has_no_gaps = [&](auto matrix) {
    return matrix.data == nullptr || matrix.ld == args.cols;
  };
  void (*run)(const UpdateMatrixArgs&, std::int64_t, std::int64_t, std::int64_t) = nullptr;
  blas::dispatch_update(args.dtype, [&]<class Update>() { run = update_run<Update>; });
  parallel_runs(
      args.rows, args.cols,
      has_no_gaps(args.first) && has_no_gaps(args.second) && has_no_gaps(args.out),
      [&](std::int64_t row, std::int64_t col, std::int64_t count) { run(args, row, col, count); });
}

std::optional<std::int64_t> shift_indices(const Context& /*context*/,
                                          const ShiftIndicesArgs& args) {
  const auto run = dispatch_index(args.from_dtype, [&]<class From>() {
    return dispatch_index(args.to_dtype, []<class To>() { return &shift_run<From, To>; });
  });
  const std::int64_t first = parallel_reduce(
      args.count, grain_for(1), args.count,
      [&](std::int64_t begin, std::int64_t end) { return run(args, begin, end); },
      [](std::int64_t a, std::int64_t b) { return std::min(a, b); });
  return first < args.count ? std::optional(first) : std::nullopt;
}

void sample_tile(const Context& /*context*/, const SampleTileArgs& args) {
  const CsrView csr(*args.pattern);
  dispatch_float(args.dtype, [&]<class T>() {
    parallel_each(args.rows, args.cols, [=](std::int64_t i) {
      const NodeId* begin = csr.src + csr.offsets[args.row + i];
      const NodeId* end = csr.src + csr.offsets[args.row + i + 1];
      if (args.cols < csr.num_src) {
        begin = std::lower_bound(begin, end, args.col);
        end = std::lower_bound(begin, end, args.col + args.cols);
      }
      std::transform(
          begin, end, static_cast<T*>(args.out) + (begin - csr.src),
          [row = args.tile.row<T>(i), col = args.col](NodeId j) { return row[j - col]; });
    });
  });
}

DistinctIndices distinct_indices(const Context& /*context*/, const Tensor& indices,
                                 std::int64_t limit) {
  constexpr std::int64_t kSlotsPerIndex = 32;  // that cost about as much as sorting it
  const std::span given(indices.data<NodeId>(), indices.numel());
  Tensor ranks = Tensor::empty(indices.spec());
  std::vector<std::int64_t> values;
  if (limit <= kSlotsPerIndex * std::ssize(given)) {
    std::vector<NodeId> slots(limit);
    for (const NodeId index : given) slots[index] = 1;
    for (std::int64_t index = 0; index < limit; ++index) {
      if (slots[index] == 0) continue;
      slots[index] = static_cast<NodeId>(values.size());
      values.push_back(index);
    }
    std::ranges::transform(given, ranks.mutable_data<NodeId>(),
                           [&](NodeId index) { return slots[index]; });
  } else {
    values.assign(given.begin(), given.end());
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    std::ranges::transform(given, ranks.mutable_data<NodeId>(), [&](NodeId index) {
      return static_cast<NodeId>(std::ranges::lower_bound(values, index) - values.begin());
    });
  }
  return {Tensor::of(values), ranks};
}

}  // namespace nearhop::cpu
