// Internal: the two ways in which rows cross between ranks, each split at the point where a caller
// can compute meanwhile. For use inside an op. Tensors are matrices.
#pragma once

#include <nearhop/graph/parts/halo.h>

namespace nearhop {

/// Copies `own` to the first of `rows`, and starts to fill the others with the ghosts' rows.
std::unique_ptr<Transfer> start_fetching(const Halo& halo, const Tensor& own, const Tensor& rows);

/// Sends the ghosts' part of `rows` to their owners.
class Returning {
 public:
  Returning(const Halo& halo, Tensor rows);

  /// Writes the own part of the rows, plus all that came back for each.
  void finish(const Tensor& out);

 private:
  const Halo* halo_;
  Tensor rows_;
  Tensor received_;
  std::unique_ptr<Transfer> transfer_;
};

/// As [rows, the rest], without its history. An undefined tensor stays so.
Tensor as_matrix(const Tensor& x);

/// An input that makes a Plan repeat its op at each run, unless the halo may hoist. What a plan
/// hoists depends on where each rank's inputs came from, and all ranks must make the same
/// exchanges.
Tensor repeat_input(const Halo& halo, Device device);

}  // namespace nearhop
