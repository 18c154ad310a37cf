// Internal: renumbers, on the CPU, the edges that a transform keeps.
#pragma once

#include <nearhop/engine/allocator.h>
#include <nearhop/engine/tensor.h>

#include <cstdint>

namespace nearhop::cpu {

/// A flag for each edge, by its old number.
class KeptEdges {
 public:
  KeptEdges(std::int64_t count, bool are_kept);

  /// 1 for an edge that is kept, and otherwise 0.
  std::uint8_t* flags() { return flags_.data(); }

  /// Replaces each of `numbers`, which name kept edges, by the count of kept edges before it.
  void renumber(Tensor& numbers) &&;

 private:
  Buffer<std::uint8_t> flags_;  // in whole words
};

}  // namespace nearhop::cpu
