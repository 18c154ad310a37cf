// Internal: the record of one call, from which its gradient is computed.
#pragma once

#include <nearhop/engine/op.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace nearhop {

class Node {
 public:
  /// An input or output of the call.
  struct Slot {
    TensorSpec spec;
    Tensor saved;  // detached, or an output would keep its own producer alive
    std::uint64_t saved_version = 0;
    // Where an input's gradient goes: to an output of another call, to a leaf, or nowhere.
    std::shared_ptr<Node> producer;
    int producer_output = 0;
    Tensor leaf;
  };

  /// Makes a node the producer of the floating outputs.
  static void record(std::shared_ptr<const Op> op, Inputs inputs, Outputs outputs, Saved saved);

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Throws if what was saved has been freed or edited.
  void require_intact() const;
  void free_saved();

  std::shared_ptr<const Op> op;
  Device device;
  std::uint64_t sequence = 0;  // larger than that of every producer
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;

 private:
  bool is_freed_ = false;
};

}  // namespace nearhop
