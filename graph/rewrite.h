// Internal: makes a new graph row by row, in parallel.
#pragma once

#include <nearhop/engine/parallel.h>
#include <nearhop/graph/graph.h>
#include <nearhop/graph/weights.h>

#include <numeric>
#include <optional>

namespace nearhop {

/// Calls row(dst, emit) twice for each destination; it must call emit(src, weight) for the same
/// edges both times, in CSR order. Weights are stored as `weight_type`, or dropped without one.
/// `work` is roughly the number of values that one call reads.
template <class Row>
Graph build_by_rows(NodeCounts counts, std::optional<DType> weight_type, std::int64_t work,
                    const Row& row) {
  Tensor offsets = Tensor::empty({{counts.num_dst + 1}, DType::kInt64});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  begin[0] = 0;
  parallel_each(counts.num_dst, work, [&](std::int64_t dst) {
    std::int64_t count = 0;
    row(dst, [&](std::int64_t /*src*/, double /*weight*/) { ++count; });
    begin[dst + 1] = count;
  });
  std::inclusive_scan(begin, begin + counts.num_dst + 1, begin);

  const Shape shape{begin[counts.num_dst]};
  Tensor src = Tensor::empty({shape, DType::kInt32});
  Tensor weight = weight_type ? Tensor::empty({shape, *weight_type}) : Tensor();
  dispatch_float(weight_type.value_or(DType::kFloat32), [&]<class T>() {
    auto* const sources = src.mutable_data<NodeId>();
    T* const weights = weight.mutable_data<T>();
    parallel_each(counts.num_dst, work, [&](std::int64_t dst) {
      std::int64_t edge = begin[dst];
      row(dst, [&](std::int64_t source, double value) {
        if (weights != nullptr) weights[edge] = static_cast<T>(value);
        sources[edge++] = static_cast<NodeId>(source);
      });
    });
  });
  return Graph(std::make_shared<const Structure>(counts.num_src, offsets, src), weight);
}

/// As build_by_rows(), where the rows before `dst` have at most most_before(dst) edges, and that is
/// not far off. Calls row() once, and then closes the gaps.
template <class MostBefore, class Row>
Graph build_within(NodeCounts counts, std::optional<DType> weight_type,
                   const MostBefore& most_before, const Row& row) {
  Tensor offsets = Tensor::empty({{counts.num_dst + 1}, DType::kInt64});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  const Shape room{most_before(counts.num_dst)};
  Tensor src = Tensor::empty({room, DType::kInt32});
  Tensor weight = weight_type ? Tensor::empty({room, *weight_type}) : Tensor();
  const std::int64_t grain = grain_for(2 + room.rows() / (counts.num_dst + 1));
  // Where each task's edges belong.
  std::vector<std::int64_t> places(ceil_div(counts.num_dst, grain) + 1);
  const auto fill = [&, sources = src.mutable_data<NodeId>()](const auto& store_weight) {
    parallel_for(counts.num_dst, grain, [&](std::int64_t first, std::int64_t last) {
      const Row local = row;
      const std::int64_t start = most_before(first);
      std::int64_t edge = start;
      for (std::int64_t dst = first; dst < last; ++dst) {
        begin[dst] = edge - start;
        local(dst, [&edge, sources, store_weight](NodeId source, double value) {
          store_weight(edge, value);
          sources[edge++] = source;
        });
      }
      places[first / grain + 1] = edge - start;
    });
  };
  if (weight_type) {
    dispatch_float(*weight_type, [&]<class T>() {
      fill(
          [to = weight.mutable_data<T>()](std::int64_t e, double w) { to[e] = static_cast<T>(w); });
    });
  } else {
    fill([](std::int64_t /*edge*/, double /*weight*/) {});
  }

  std::inclusive_scan(places.begin(), places.end(), places.begin());
  begin[counts.num_dst] = places.back();
  const auto for_each_task = [&](const auto& body) {
    parallel_for(counts.num_dst, grain, [&](std::int64_t first, std::int64_t last) {
      body(first, last, places[first / grain], places[first / grain + 1]);
    });
  };
  for_each_task([&](std::int64_t first, std::int64_t last, std::int64_t place, std::int64_t) {
    for (std::int64_t dst = first; dst < last; ++dst) begin[dst] += place;
  });
  for (Tensor* const column : {&src, &weight}) {
    if (!column->defined() || column->numel() == places.back()) continue;
    Tensor closed = Tensor::empty({{places.back()}, column->dtype()});
    const auto item = static_cast<std::int64_t>(size_of(closed.dtype()));
    const auto* const from = column->matrix().template row<std::byte>(0);
    auto* const to = closed.mutable_matrix().template row<std::byte>(0);
    for_each_task([&](std::int64_t first, std::int64_t, std::int64_t place, std::int64_t end) {
      std::copy_n(from + most_before(first) * item, (end - place) * item, to + place * item);
    });
    *column = closed;
  }
  return Graph(std::make_shared<const Structure>(counts.num_src, offsets, src), weight);
}

}  // namespace nearhop
