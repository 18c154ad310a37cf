#include "feature.h"

#include <numeric>

namespace sweep {
namespace {

// As in sweep/grouped.py.
struct RowGroups {
  nh::Tensor offsets() const {
    std::vector<std::int64_t> ends(size + 1);
    for (const std::int64_t group : index) ++ends[group + 1];
    std::inclusive_scan(ends.begin(), ends.end(), ends.begin());
    return nh::Tensor::of(ends);
  }

  std::vector<std::int64_t> index;
  std::int64_t size;
};

RowGroups thinned(const Case& c, const nh::Tensor& ends) {
  const std::int64_t most = c.graph == "large" ? 32'000'000 : 6'000'000;
  const std::int64_t step = nh::ceil_div(c.num_edges() * c.width, most);
  RowGroups groups{{}, nh::ceil_div(c.num_nodes(), step)};
  const auto* const nodes = ends.data<std::int64_t>();
  for (std::int64_t e = 0; e < c.num_edges(); e += step) groups.index.push_back(nodes[e] / step);
  return groups;
}

RowGroups by_destination(const Case& c) { return thinned(c, c.dst); }
RowGroups by_source(const Case& c) { return thinned(c, c.src); }

RowGroups by_graph(const Case& c) {
  const auto batch = c.batch.to_vector<std::int64_t>();
  return {batch, batch.back() + 1};
}

RowGroups by_relation(const Case& c) {
  RowGroups groups{by_destination(c).index, 8};
  for (std::int64_t& relation : groups.index) relation %= groups.size;
  return groups;
}

Method on_grouped_rows(const Case& c, const std::vector<nh::Shape>& shapes, const nh::Shape& result,
                       const std::function<nh::Tensor(const Tensors&)>& forward) {
  Tensors operands;
  for (const nh::Shape& shape : shapes) {
    operands.push_back(c.values(static_cast<int>(operands.size()), shape));
    operands.back().set_requires_grad(c.backward);
  }
  const nh::Tensor grad = c.backward ? c.values(9, result) : nh::Tensor();
  const auto call = [=] {
    const nh::Tensor out = forward(operands);
    Tensors results = grad.defined() ? nh::gradients({&out, 1}, {grad}, operands) : Tensors();
    results.insert(results.begin(), out);
    return results;
  };
  return [call] { return Call(call); };
}

Method gathering(const Case& c) {
  const RowGroups groups = by_destination(c);
  const nh::Tensor index = nh::Tensor::of(groups.index);
  return on_grouped_rows(c, {{groups.size, c.width}}, {index.rows(), c.width},
                         [=](const Tensors& in) { return nh::gather(in[0], index); });
}

Feature scattering(nh::Reduce reduce) {
  return [reduce](const Case& c) {
    const RowGroups groups = by_destination(c);
    const nh::Tensor index = nh::Tensor::of(groups.index);
    return on_grouped_rows(c, {{index.rows(), c.width}}, {groups.size, c.width},
                           [=, size = groups.size](const Tensors& in) {
                             return nh::scatter(in[0], index, size, reduce);
                           });
  };
}

Feature reducing_segments(RowGroups (*make)(const Case&), nh::Reduce reduce) {
  return [=](const Case& c) {
    const RowGroups groups = make(c);
    return on_grouped_rows(c, {{std::ssize(groups.index), c.width}}, {groups.size, c.width},
                           [reduce, offsets = groups.offsets()](const Tensors& in) {
                             return nh::segment_reduce(in[0], offsets, reduce);
                           });
  };
}

Feature softmax_of_groups(bool by_offsets) {
  return [by_offsets](const Case& c) {
    const RowGroups groups = by_offsets ? by_source(c) : by_destination(c);
    const nh::Tensor where = by_offsets ? groups.offsets() : nh::Tensor::of(groups.index);
    const auto softmax = by_offsets ? nh::segment_softmax : nh::scatter_softmax;
    const nh::Shape shape{std::ssize(groups.index), c.width};
    return on_grouped_rows(c, {shape}, shape,
                           [=](const Tensors& in) { return softmax(in[0], where); });
  };
}

Feature multiplying_groups(bool by_offsets) {
  return [by_offsets](const Case& c) {
    const RowGroups groups = by_relation(c);
    const nh::Tensor where = by_offsets ? groups.offsets() : nh::Tensor::of(groups.index);
    const auto multiply = by_offsets ? nh::segment_matmul : nh::relation_matmul;
    const std::int64_t rows = std::ssize(groups.index);
    const std::int64_t outputs = std::min<std::int64_t>(c.width, 47);
    return on_grouped_rows(c, {{rows, c.width}, {groups.size, c.width, outputs}}, {rows, outputs},
                           [=](const Tensors& in) { return multiply(in[0], in[1], where); });
  };
}

Method scoring_pairs(const Case& c) {
  const RowGroups groups = by_destination(c);
  const nh::Tensor src = nh::Tensor::of(by_source(c).index);
  const nh::Tensor dst = nh::Tensor::of(groups.index);
  const nh::Shape shape{groups.size, c.width};
  return on_grouped_rows(c, {shape, shape}, dst.shape(),
                         [=](const Tensors& in) { return nh::pair_dot(in[0], in[1], src, dst); });
}

Method joining(const Case& c) {
  const nh::Shape shape{by_destination(c).size, c.width};
  return on_grouped_rows(c, {shape, shape}, shape.with(1, 2 * c.width),
                         [](const Tensors& in) { return nh::concat(in); });
}

Features indexing_features() {
  return {
      {"gather", gathering},
      {"scatter sum", scattering(nh::Reduce::kSum)},
      {"scatter mean", scattering(nh::Reduce::kMean)},
      {"scatter max", scattering(nh::Reduce::kMax)},
      {"scatter_softmax", softmax_of_groups(false)},
      {"segment_reduce sum", reducing_segments(by_source, nh::Reduce::kSum)},
      {"segment_reduce max", reducing_segments(by_source, nh::Reduce::kMax)},
      {"segment_softmax", softmax_of_groups(true)},
      {"global_pool mean", reducing_segments(by_graph, nh::Reduce::kMean)},
      {"segment_matmul", multiplying_groups(true)},
      {"relation_matmul", multiplying_groups(false)},
      {"pair_dot", scoring_pairs},
      {"concat", joining},
  };
}

const Enrol kIndexing(indexing_features);

}  // namespace
}  // namespace sweep
