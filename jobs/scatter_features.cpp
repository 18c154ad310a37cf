#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/rows.h>
#include <nearhop/jobs/scatter_dataset.h>
#include <nearhop/ops/concat/concat.h>

namespace nearhop {
namespace {

// Some rows on their way to their owner. Dense ones have no offsets or columns.
struct FeatureParcel {
  Tensor nodes{};
  Tensor values{};
  Tensor offsets{};
  Tensor columns{};

  auto tensors() { return std::array{&nodes, &values, &offsets, &columns}; }
};

class OwnFeatures {
 public:
  OwnFeatures(const FeatureStream& stream, const Tensor& own) : cols_(stream.cols), own_(own) {
    if (!stream.is_sparse) dense_ = Tensor::empty({{own.numel(), cols_}, stream.dtype});
    values_.push_back(Tensor::empty({{0}, stream.dtype}));
  }

  void add(const FeatureParcel& parcel) {
    if (!dense_.defined()) {
      const std::int64_t before = offsets_.back();
      for (std::int64_t row = 1; row < parcel.offsets.numel(); ++row)
        offsets_.push_back(before + parcel.offsets.data<std::int64_t>()[row]);
      columns_.push_back(parcel.columns);
      values_.push_back(parcel.values);
      return;
    }
    const auto own = span_of(own_);
    const auto bytes = static_cast<std::int64_t>(cols_ * size_of(dense_.dtype()));
    const auto* from = static_cast<const std::byte*>(parcel.values.matrix().data);
    auto* const to = static_cast<std::byte*>(dense_.mutable_matrix().data);
    for (const NodeId node : span_of(parcel.nodes)) {
      std::copy_n(from, bytes, to + (std::ranges::lower_bound(own, node) - own.begin()) * bytes);
      from += bytes;
    }
  }

  Features finish() && {
    if (dense_.defined()) return dense_;
    const auto pattern = std::make_shared<const Structure>(cols_, Tensor::of(offsets_),
                                                           concat(std::move(columns_), 0));
    return Features(Graph(pattern, concat(std::move(values_), 0)));
  }

 private:
  std::int64_t cols_;
  Tensor own_;
  Tensor dense_;
  std::vector<std::int64_t> offsets_{0};
  std::vector<Tensor> columns_{Tensor::empty({{0}, DType::kInt32})};
  std::vector<Tensor> values_;
};

FeatureParcel parcel_of(const Tensor& nodes, const Features& block, const Tensor& rows) {
  const Features x = take_rows(block, rows);
  if (!x.is_sparse()) return {take_rows(nodes, rows), x.values()};
  const Structure& pattern = x.pattern().structure();
  return {take_rows(nodes, rows), x.values(), pattern.offsets(), pattern.src()};
}

}  // namespace

Features scatter_features(const Ranks& ranks, const FeatureStream& stream, const Tensor& owner,
                          const Tensor& own) {
  OwnFeatures features(stream, own);
  if (!ranks.is_first()) {
    for (std::int64_t left = own.numel(); left > 0;) {
      FeatureParcel parcel;
      for (Tensor* tensor : parcel.tensors()) *tensor = ranks.receive(0);
      features.add(parcel);
      left -= parcel.nodes.numel();
    }
    return std::move(features).finish();
  }
  const auto* const rank_of = owner.data<std::int32_t>();
  stream.each_block([&](const Tensor& nodes, const Features& block) {
    std::vector<std::vector<NodeId>> rows(ranks.size());
    NodeId row = 0;
    for (const NodeId node : span_of(nodes)) rows[rank_of[node]].push_back(row++);
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (rows[rank].empty()) continue;
      FeatureParcel parcel = parcel_of(nodes, block, Tensor::of(rows[rank]));
      if (rank == 0) {
        features.add(parcel);
        continue;
      }
      for (const Tensor* tensor : parcel.tensors()) ranks.send(rank, *tensor);
    }
  });
  return std::move(features).finish();
}

}  // namespace nearhop
