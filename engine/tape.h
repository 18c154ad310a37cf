// Internal: the record of one call, from which its gradient is computed.
#pragma once

#include <nearhop/engine/op.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace nearhop {

/// Where a tensor's gradient goes: to an output of a call, to a leaf, or nowhere.
struct Origin {
  static Origin of(const Tensor& tensor);

  bool exists() const { return producer != nullptr || leaf.defined(); }
  bool operator==(const Origin& other) const;

  std::shared_ptr<Node> producer;
  int output = 0;
  Tensor leaf;
};

class Node {
 public:
  /// An input or output of the call.
  struct Slot {
    TensorSpec spec;
    Tensor saved;  // detached, or an output would keep its own producer alive
    std::uint64_t saved_version = 0;
    Origin origin;  // of an input
  };

  /// Makes a node the producer of the floating outputs.
  static void record(std::shared_ptr<const Derivative> op, Inputs inputs, Outputs outputs,
                     Saved saved);

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Throws if what was saved has been freed or edited.
  void require_intact() const;
  void free_saved();

  std::shared_ptr<const Derivative> op;
  Device device;
  std::uint64_t sequence = 0;  // larger than that of every producer
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;

 private:
  bool is_freed_ = false;
};

/// The calls that lie between `ends` and `roots`, latest first.
std::vector<Node*> nodes_between(std::span<const Origin> roots, std::span<const Origin> ends);

/// gradients(), for tensors of which only the history is left.
std::vector<Tensor> gradients(std::span<const Origin> roots, std::vector<Tensor> grads,
                              std::span<const Origin> ends, bool retain_graph);

}  // namespace nearhop
