// Reverse-mode differentiation, as users and the authors of ops see it.
#pragma once

#include <nearhop/engine/tensor.h>

#include <memory>
#include <span>
#include <vector>

namespace nearhop {

class Node;

/// An optional input that was left out is an undefined tensor.
using Inputs = std::span<const Tensor>;

/// Whether this thread records ops for a backward pass.
bool is_grad_enabled();

/// While it lives, this thread records nothing and so keeps no intermediate result.
class NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_enabled_;
};

/// While it lives, this thread records again, even inside a NoGrad or a backward pass.
class EnableGrad {
 public:
  EnableGrad();
  EnableGrad(const EnableGrad&) = delete;
  EnableGrad& operator=(const EnableGrad&) = delete;
  ~EnableGrad();

 private:
  bool was_enabled_;
};

/// While it lives, lists the tensors needing a gradient that this thread gives to ops. Under NoGrad
/// no result needs one, so these are what a function took from outside itself.
class Captures {
 public:
  Captures();
  Captures(const Captures&) = delete;
  Captures& operator=(const Captures&) = delete;
  ~Captures();

  /// Each once, in the order of first use.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  bool contains(const Tensor& tensor) const;
  static void note(const Tensor& tensor);

 private:
  std::vector<Tensor> tensors_;
  Captures* outer_;
};

/// For each of `inputs`, the gradient of the outputs' dot product with `grads`, or an undefined
/// tensor if no output depends on it. The pass ends at the inputs, and no leaf's grad() changes.
std::vector<Tensor> gradients(Inputs outputs, std::vector<Tensor> grads, Inputs inputs,
                              bool retain_graph = false);

/// Whether every way from `output` back to a leaf passes through one of `inputs`.
bool depends_only_on(const Tensor& output, Inputs inputs);

/// A tensor's place in the history: the output of a recorded call, a leaf, or neither.
struct AutogradState {
  std::shared_ptr<Node> producer;
  int output = 0;
  bool is_leaf = false;
  Tensor grad;
};

/// One op's view of a backward pass. The take_* functions hand a tensor over, so that it is freed
/// or overwritten at its last use; each may be called once per position.
class Backward {
 public:
  struct Gradients;

  Backward(Node& node, Gradients& gradients, bool retain_graph);

  bool needs_grad(int input) const;
  const TensorSpec& input_spec(int input) const;

  /// The gradient of an output: zeros if nothing used it.
  Tensor take_grad(int output = 0);
  bool has_grad(int output) const;
  /// What Op::saved asked for.
  const Tensor& input(int position) const;
  Tensor take_output(int position = 0);

  /// What other ops have contributed to an input's gradient so far, or an undefined tensor. An op
  /// that can add it in passing saves a pass over memory; it must include it in add_grad().
  Tensor take_partial_grad(int input);
  /// Does nothing for an input that needs no gradient.
  void add_grad(int input, Tensor grad);

 private:
  Node& node_;
  Gradients& gradients_;
  bool retain_graph_;
};

}  // namespace nearhop
