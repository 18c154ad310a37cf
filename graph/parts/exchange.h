// How the processes that hold the parts of a graph send each other rows. jobs/ranks/ does it by
// MPI.
#pragma once

#include <nearhop/engine/tensor.h>

#include <memory>
#include <vector>

namespace nearhop {

/// The memory of one message: a contiguous tensor on the CPU. An empty one is not sent.
struct Parcel {
  int peer;
  Tensor values;
};

/// Messages under way. They advance while the caller computes.
class Transfer {
 public:
  virtual ~Transfer() = default;
  /// Returns when all have left and arrived. Until then their tensors must be left alone.
  virtual void wait() = 0;
};

class Exchange {
 public:
  virtual ~Exchange() = default;

  /// From 0 up to size().
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Messages between two ranks are matched in the order in which they were started, and must have
  /// the same size at both ends. That size has no limit. No rank may be its own peer.
  virtual std::unique_ptr<Transfer> start(std::vector<Parcel> outgoing,
                                          std::vector<Parcel> incoming) const = 0;
};

}  // namespace nearhop
