#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/evaluate/evaluate.h>
#include <nearhop/jobs/evaluate/vectors.h>
#include <nearhop/ops/matmul/matmul.h>

#include <bit>
#include <cmath>
#include <numeric>

namespace nearhop {

RowsById::RowsById(const IdVectors& embedding)
    : embedding_(&embedding), slots_(std::bit_ceil(2 * embedding.ids.size() + 1), -1) {
  const auto& [ids, sides, vectors] = embedding;
  require_float(kEvaluate, "vectors", vectors);
  require_spec(kEvaluate, "vectors", vectors, {{std::ssize(ids), vectors.cols()}, DType::kFloat32});
  require(vectors.cols() > 0, kEvaluate, "vectors must have at least one column");
  require(sides.empty() || sides.size() == ids.size(), kEvaluate,
          "sides must have an entry for each of the {} ids, found {}", ids.size(), sides.size());
  for (std::int64_t row = 0; row < std::ssize(ids); ++row) {
    require(std::exchange(slots_[slot_of(ids[row], side_of(row))], row) < 0, kEvaluate,
            "the embedding has the id '{}' twice", ids[row]);
  }
}

Side RowsById::side_of(std::int64_t row) const {
  return embedding_->sides.empty() ? Side::kSource : embedding_->sides[row];
}

std::size_t RowsById::slot_of(std::string_view id, Side side) const {
  for (std::size_t slot = hash_id(id, side);; ++slot) {
    slot &= slots_.size() - 1;
    const std::int64_t row = slots_[slot];
    if (row < 0 || (embedding_->ids[row] == id && side_of(row) == side)) return slot;
  }
}

std::optional<std::int64_t> RowsById::find(std::string_view id, Side side) const {
  const std::int64_t row = slots_[slot_of(id, side)];
  return row >= 0 ? std::optional(row) : std::nullopt;
}

Tensor unit_vectors(Tensor vectors) {
  const bool is_ours = vectors.is_sole_owner() && vectors.is_contiguous();
  Tensor result = is_ours ? std::move(vectors) : vectors.clone();
  auto* const values = result.mutable_data<float>();
  const std::int64_t width = result.cols();
  parallel_each(result.rows(), width, [=](std::int64_t index) {
    const std::span row(values + index * width, width);
    const double squares = std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(),
                                                 [](double value) { return value * value; });
    require(std::isfinite(squares), kEvaluate, "a vector holds a number that is not finite");
    const double scale = squares > 0 ? 1 / std::sqrt(squares) : 0;
    for (float& value : row) value = static_cast<float>(value * scale);
  });
  return result;
}

std::vector<Neighbor> nearest_neighbors(const IdVectors& embedding, std::string_view id,
                                        std::int64_t count, Side side) {
  require(count >= 0, kEvaluate, "count must not be negative, found {}", count);
  const std::optional<std::int64_t> own = RowsById(embedding).find(id, side);
  if (!own) {
    fail(kEvaluate, "the embedding has no {}id '{}'",
         embedding.sides.empty() && side == Side::kSource
             ? ""
             : fmt::format("{} ", kSideNames.at(static_cast<int>(side))),
         id);
  }
  const Tensor vectors = unit_vectors(embedding.vectors);
  const Tensor cosines = linear(vectors, vectors.narrow(0, *own, 1));
  const auto* const cosine = cosines.data<float>();
  std::vector<Neighbor> others;
  for (std::int64_t row = 0; row < vectors.rows(); ++row) {
    if (row != *own) others.push_back({row, std::clamp(cosine[row], -1.0F, 1.0F)});
  }
  count = std::min(count, std::ssize(others));
  std::ranges::partial_sort(others, others.begin() + count, {}, [](const Neighbor& other) {
    return std::pair(-other.cosine, other.row);
  });
  others.resize(count);
  return others;
}

}  // namespace nearhop
