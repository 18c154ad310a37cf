// Internal: an embedding's vectors by id, and at unit length.
#pragma once

#include <nearhop/datasets/embedding_file.h>

#include <optional>

namespace nearhop {

/// What the errors of this folder begin with.
inline constexpr std::string_view kEvaluate = "evaluate";

/// Refers to the embedding.
class RowsById {
 public:
  /// Throws if the embedding's parts do not agree, or it has an id twice.
  explicit RowsById(const IdVectors& embedding);

  std::optional<std::int64_t> find(std::string_view id, Side side) const;

 private:
  /// The slot that holds the id's row, or else the empty one where that would go.
  std::size_t slot_of(std::string_view id, Side side) const;
  Side side_of(std::int64_t row) const;

  const IdVectors* embedding_;
  std::vector<std::int64_t> slots_;
};

/// A float32 matrix on the CPU, with rows of length 1. A row of zeros stays so. The vectors may be
/// anyone's, so they may be of any finite size, and it throws for a number that is not finite.
/// A tensor that is moved in is scaled in place.
Tensor unit_vectors(Tensor vectors);

}  // namespace nearhop
