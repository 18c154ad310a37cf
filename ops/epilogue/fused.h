// The part of an Op that carries an epilogue. Such an op's first three inputs are the epilogue's.
#pragma once

#include <nearhop/engine/op.h>
#include <nearhop/ops/epilogue/kernels.h>

namespace nearhop {

class Graph;

class FusedEpilogue {
 public:
  static constexpr int kAddend = 0;
  static constexpr int kBias = 1;
  static constexpr int kDropoutKey = 2;
  static constexpr int kNumInputs = 3;

  FusedEpilogue(std::string_view op, const Epilogue& epilogue);

  /// Checks the addend and bias against the op's result.
  static void check(std::string_view op, Inputs inputs, const TensorSpec& result);
  EpilogueArgs args(Inputs inputs) const;
  Saved saved() const;
  /// Gives the addend and bias their gradients, and returns that of the op's own result.
  Tensor backward(Backward& pass) const;

  /// For OpTraits: `operands` and the addend, or nothing if there is dropout, whose mask depends on
  /// where each value is.
  Positions splitting(Positions operands) const;
  /// `operands`, and the epilogue's own inputs that the result may overwrite.
  Positions overwritable(Positions operands = {}) const;

  Activation activation() const { return activation_; }
  double dropout() const { return dropout_; }
  bool has_gate() const { return gate_ >= 0; }

  /// For fusion.h. `next` must take only later steps than this does.
  FusedEpilogue followed_by(const FusedEpilogue& next) const;
  /// With the op's input `position` as the gate of EpilogueArgs, from a layer with that dropout.
  FusedEpilogue gated_by(int position, double dropout) const;

 private:
  Activation activation_;
  double dropout_;
  int gate_ = -1;
  double gate_scale_ = 1;
};

/// An op into whose epilogue a plan may merge what follows.
class EpilogueOp : public PortableOp {
 public:
  const FusedEpilogue& epilogue() const { return epilogue_; }
  std::shared_ptr<const Op> with_epilogue(const FusedEpilogue& epilogue) const;

 protected:
  EpilogueOp(std::string_view name, const Epilogue& epilogue) : epilogue_(name, epilogue) {}

  virtual std::shared_ptr<EpilogueOp> copy() const = 0;

 private:
  FusedEpilogue epilogue_;
};

/// What a dropout mask depends on. Undefined if the probability is 0.
Tensor draw_dropout_key(double probability, Device device);
/// For a mask with a row for each edge.
Tensor draw_edge_dropout_key(double probability, const Graph& graph);

/// Contiguous, and float32 if it had 16 bits. It may be undefined.
Tensor bias_for_kernels(const Tensor& bias);

/// Calls `op`, whose epilogue() is a FusedEpilogue, on the epilogue's tensors and then `operands`.
template <class Operator, class... Tensors>
std::vector<Tensor> call_all_with_epilogue(Operator op, Epilogue epilogue, Tensors&&... operands) {
  Device device;
  ((device = operands.defined() ? operands.device() : device), ...);
  Tensor key = draw_dropout_key(op.epilogue().dropout(), device);
  return call_all(std::move(op), std::move(epilogue.addend), bias_for_kernels(epilogue.bias),
                  std::move(key), std::forward<Tensors>(operands)...);
}

/// The first output of that.
template <class... Arguments>
Tensor call_with_epilogue(Arguments&&... arguments) {
  return std::move(call_all_with_epilogue(std::forward<Arguments>(arguments)...).front());
}

}  // namespace nearhop
