#include <nearhop/ops/epilogue/fusion.h>

#include <array>
#include <bit>

namespace nearhop {
namespace {

constexpr int kAddend = FusedEpilogue::kAddend;
constexpr int kBias = FusedEpilogue::kBias;
constexpr unsigned kAddsAddend = 1;
constexpr unsigned kActivates = 4;

// A bit for each step that the epilogue takes, in the order in which they happen.
unsigned steps_of(const FusedEpilogue& epilogue, Inputs inputs) {
  const std::array takes{inputs[kAddend].defined(), inputs[kBias].defined(),
                         epilogue.activation() != Activation::kNone, epilogue.dropout() > 0,
                         epilogue.has_gate()};
  unsigned steps = 0;
  for (unsigned i = 0; i < takes.size(); ++i) steps |= takes.at(i) ? 1U << i : 0U;
  return steps;
}

// The producer's op, if it has an epilogue and sees the same rows in its result as `result` has.
const EpilogueOp* op_with_epilogue(const OpCall& producer, const Tensor& result) {
  if (producer.outputs.front().rows() != result.rows()) return nullptr;
  return dynamic_cast<const EpilogueOp*>(producer.op.get());
}

}  // namespace

std::vector<OpCall> merge_epilogue(const OpCall& producer, const OpCall& call, int position, int x,
                                   const FusedEpilogue& epilogue) {
  const Tensor& result = call.outputs.front();
  const EpilogueOp* const op = op_with_epilogue(producer, result);
  if (op == nullptr || epilogue.has_gate() || (position != x && position != kAddend)) return {};
  const unsigned earlier = steps_of(op->epilogue(), producer.inputs);
  const unsigned later = steps_of(epilogue, call.inputs);
  if (static_cast<int>(std::bit_width(earlier)) > std::countr_zero(later)) return {};
  // Of all steps, only a ReLU does not care whether a 16-bit result was rounded before it.
  if (is_half(result.dtype()) &&
      (later != kActivates || epilogue.activation() != Activation::kRelu))
    return {};
  // BLAS may add an addend in another order.
  if ((later & kAddsAddend) != 0 && !result.device().is_cpu()) return {};

  const Shape& shape = producer.outputs.front().shape();
  OpCall merged{op->with_epilogue(op->epilogue().followed_by(epilogue)),
                producer.inputs,
                {result.view(shape)}};
  if ((later & kAddsAddend) != 0) {
    merged.inputs[kAddend] = call.inputs[position == x ? kAddend : x].view(shape);
  }
  for (const int input : {kBias, FusedEpilogue::kDropoutKey}) {
    if (call.inputs[input].defined()) merged.inputs[input] = call.inputs[input];
  }
  return {std::move(merged)};
}

std::vector<OpCall> merge_relu_grad(const OpCall& producer, const Tensor& output, double dropout,
                                    const Tensor& result) {
  const EpilogueOp* const op = op_with_epilogue(producer, result);
  // With an addend there is no memory to save, and reading both measures slower than two passes.
  if (op == nullptr || !result.device().is_cpu() ||
      steps_of(op->epilogue(), producer.inputs) != 0) {
    return {};
  }
  const Shape& shape = producer.outputs.front().shape();
  const int gate = static_cast<int>(producer.inputs.size());
  OpCall merged{op->with_epilogue(op->epilogue().gated_by(gate, dropout)),
                producer.inputs,
                {result.view(shape)}};
  merged.inputs.push_back(output.view(shape));
  return {std::move(merged)};
}

}  // namespace nearhop
