// Aggregation of a message that is a formula of each element, such as sigmoid(k[d] + q[s]) * v[s].
//
// propagate() gives the same for any function. Here all steps run on one batch of edges while it is
// in a core's cache, which makes computing them again for the gradient cheap. On the CPU only.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/ops/spmm/spmm.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace nearhop {

struct Formula {
  /// What an operand has a row for. Edges are in the graph's edge order.
  enum class Side : std::uint8_t { kSrc, kDst, kEdge };

  enum class Operation : std::uint8_t {
    kOperand,  // the one numbered a
    kNumber,
    kSigmoid,  // of a
    kTanh,
    kAdd,  // of a and b
    kSub,
    kMul,
    kDiv,
    kGate,         // 0 where a is not positive, and b elsewhere: a ReLU, and its gradient
    kLeakyGate,    // b times the number there
    kSigmoidGrad,  // b times the slope of the function where it gives a
    kTanhGrad,
  };

  /// `a` and `b` number earlier steps.
  struct Step {
    Operation operation;
    int a = 0;
    int b = 0;
    double number = 0;

    int num_arguments() const {
      return int{operation >= Operation::kSigmoid} + int{operation >= Operation::kAdd};
    }
  };

  std::vector<Side> sides;
  /// The last gives the message.
  std::vector<Step> steps;
};

/// Reads "src", "dst" or "edge".
Formula::Side parse_side(std::string_view name);
/// Reads "operand", "number", "sigmoid", "tanh", "add", "sub", "mul", "div", "gate" or
/// "leaky_gate".
Formula::Operation parse_operation(std::string_view name);

/// The sum or the mean of the messages into each node. The operands are matrices of float32 or of
/// float64, each as wide as the widest or of one column. The graph's weights play no part.
///
/// Differentiable in every operand. Nothing of size edges x width is stored, but the gradient of
/// an operand of that size.
Tensor aggregate_formula(const Graph& graph, Formula formula, std::vector<Tensor> operands,
                         Reduce reduce = Reduce::kSum);

}  // namespace nearhop
