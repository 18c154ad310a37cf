// Internal: an embedding's vectors by id, and at unit length.
#pragma once

#include <nearhop/datasets/embedding_file.h>

#include <array>
#include <optional>
#include <unordered_map>

namespace nearhop {

/// What the errors of this folder begin with.
inline constexpr std::string_view kEvaluate = "evaluate";

/// Refers to the embedding's ids.
class RowsById {
 public:
  /// Throws if the embedding's parts do not agree, or it has an id twice.
  explicit RowsById(const IdVectors& embedding);

  std::optional<std::int64_t> find(std::string_view id, Side side) const;

 private:
  std::array<std::unordered_map<std::string_view, std::int64_t>, 2> sides_;
};

/// A copy of a float32 matrix on the CPU, with rows of length 1. A row of zeros stays so. Throws
/// for a number that is not finite.
Tensor unit_vectors(const Tensor& vectors);

}  // namespace nearhop
