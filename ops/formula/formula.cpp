// The gradient of a formula is a longer formula. It runs over the graph for the operands of
// destinations and edges, and over the transpose for those of sources.
#include <nearhop/engine/op.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/formula/formula.h>
#include <nearhop/ops/formula/kernels.h>

#include <array>
#include <limits>

namespace nearhop {
namespace {

using Side = Formula::Side;
using Operation = Formula::Operation;

constexpr std::string_view kOp = "aggregate_formula";
constexpr int kNone = -1;

// Adds the gradient of the result as the last operand, and steps for the others' gradients. Returns
// the step that gives each of those, or kNone.
std::vector<int> append_gradients(Formula& formula) {
  using enum Operation;
  const auto step = [&](Operation operation, int a, int b = 0, double number = 0) {
    formula.steps.push_back({operation, a, b, number});
    return static_cast<int>(formula.steps.size()) - 1;
  };
  const auto add_to = [&](int& total, int term) {
    total = total == kNone ? term : step(kAdd, total, term);
  };
  const auto negated = [&](int x) { return step(kMul, x, step(kNumber, 0, 0, -1)); };

  std::vector<int> of_operand(formula.sides.size(), kNone);
  std::vector<int> of_step(formula.steps.size(), kNone);
  of_step.back() = step(kOperand, static_cast<int>(formula.sides.size()));
  formula.sides.push_back(Side::kDst);
  for (int i = static_cast<int>(of_step.size()) - 1; i >= 0; --i) {
    const auto [operation, a, b, number] = formula.steps[i];
    const int grad = of_step[i];
    if (grad == kNone) continue;
    if (operation == kOperand) {
      add_to(of_operand[a], grad);
    } else if (operation == kSigmoid || operation == kTanh) {
      add_to(of_step[a], step(operation == kTanh ? kTanhGrad : kSigmoidGrad, i, grad));
    } else if (operation == kAdd || operation == kSub) {
      add_to(of_step[a], grad);
      add_to(of_step[b], operation == kAdd ? grad : negated(grad));
    } else if (operation == kMul) {
      add_to(of_step[a], step(kMul, grad, b));
      add_to(of_step[b], step(kMul, grad, a));
    } else if (operation == kDiv) {
      const int quotient = step(kDiv, grad, b);
      add_to(of_step[a], quotient);
      add_to(of_step[b], negated(step(kMul, quotient, i)));
    } else if (operation != kNumber) {
      add_to(of_step[b], step(operation, a, grad, number));
    }
  }
  return of_operand;
}

std::int64_t width_of(Inputs operands) {
  return std::ranges::max(operands, {}, &Tensor::cols).cols();
}

class Evaluate final : public Op {
 public:
  struct Wanted {
    int step;
    bool is_per_edge;
    std::int64_t cols;
  };

  Evaluate(Graph graph, Formula formula, std::vector<Wanted> wanted)
      : graph_(std::move(graph)), formula_(std::move(formula)), wanted_(std::move(wanted)) {}

  std::string_view name() const override { return kOp; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    std::vector<TensorSpec> specs;
    specs.reserve(wanted_.size());
    for (const Wanted& result : wanted_) {
      const std::int64_t rows = result.is_per_edge ? graph_.num_edges() : graph_.num_dst();
      specs.push_back({{rows, result.cols}, in[0].dtype()});
    }
    return specs;
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    std::vector<Rows> operands(in.size());
    std::ranges::transform(in, operands.begin(), [](const Tensor& x) { return rows_of(x); });
    std::vector<FormulaResult> results;
    results.reserve(out.size());
    for (std::size_t i = 0; i < out.size(); ++i) {
      results.push_back({wanted_[i].step, wanted_[i].is_per_edge, mutable_rows_of(out[i])});
    }
    cpu::evaluate_formula(context,
                          {in[0].dtype(), &graph_, &formula_, width_of(in), operands, results});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = Positions::all()};
  }

  void backward(Backward& pass) const override {
    Formula formula = formula_;
    const std::vector<int> steps = append_gradients(formula);
    std::vector<Tensor> operands;
    operands.reserve(formula.sides.size());
    for (int i = 0; i < std::ssize(steps); ++i) operands.push_back(pass.input(i));
    operands.push_back(pass.take_grad());
    for (const bool of_sources : {false, true}) {
      std::vector<int> inputs;
      std::vector<Wanted> wanted;
      for (int i = 0; i < std::ssize(steps); ++i) {
        const Side side = formula_.sides[i];
        if (!pass.needs_grad(i) || steps[i] == kNone || (side == Side::kSrc) != of_sources)
          continue;
        inputs.push_back(i);
        wanted.push_back({steps[i], side == Side::kEdge, operands[i].cols()});
      }
      if (inputs.empty()) continue;
      for (Side& side : formula.sides) {
        if (of_sources && side != Side::kEdge) side = side == Side::kSrc ? Side::kDst : Side::kSrc;
      }
      const Graph graph = of_sources ? graph_.transposed() : graph_;
      std::vector<Tensor> grads =
          nearhop::apply(std::make_shared<Evaluate>(graph, formula, std::move(wanted)), operands);
      for (std::size_t i = 0; i < grads.size(); ++i) pass.add_grad(inputs[i], std::move(grads[i]));
    }
  }

 private:
  Graph graph_;
  Formula formula_;
  std::vector<Wanted> wanted_;
};

void check_steps(const Formula& formula) {
  require(!formula.steps.empty(), kOp, "the formula has no steps");
  for (int i = 0; i < std::ssize(formula.steps); ++i) {
    const Formula::Step& step = formula.steps[i];
    const auto is_below = [](int number, std::int64_t end) { return number >= 0 && number < end; };
    require(step.operation <= Operation::kLeakyGate, kOp, "step {} has no gradient", i);
    require(step.operation != Operation::kOperand || is_below(step.a, std::ssize(formula.sides)),
            kOp, "step {} reads operand {} of {}", i, step.a, formula.sides.size());
    require((step.num_arguments() < 1 || is_below(step.a, i)) &&
                (step.num_arguments() < 2 || is_below(step.b, i)),
            kOp, "step {} must use earlier steps, found {} and {}", i, step.a, step.b);
  }
}

void check_operands(const Graph& graph, const Formula& formula, Inputs operands) {
  require(!operands.empty() && operands.size() == formula.sides.size(), kOp,
          "expected a side for each of one or more operands, found {} and {}", formula.sides.size(),
          operands.size());
  for (const Tensor& x : operands) require_float(kOp, "an operand", x);
  const std::int64_t width = std::max<std::int64_t>(width_of(operands), 1);
  const std::array rows{graph.num_src(), graph.num_dst(), graph.num_edges()};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor& x = operands[i];
    const Shape shape{rows.at(static_cast<std::size_t>(formula.sides[i])),
                      x.cols() == 1 ? 1 : width};
    const std::string name = fmt::format("operand {}", i);
    require_spec(kOp, name, x, {shape, operands[0].dtype()});
    require_same_device(kOp, name, x.device(), "the graph", graph.device());
  }
}

}  // namespace

Side parse_side(std::string_view name) {
  constexpr std::array<std::string_view, 3> kNames{"src", "dst", "edge"};
  return parse_enum<Side>("side", kNames, name);
}

Operation parse_operation(std::string_view name) {
  constexpr std::array<std::string_view, 10> kNames{
      "operand", "number", "sigmoid", "tanh", "add", "sub", "mul", "div", "gate", "leaky_gate"};
  return parse_enum<Operation>("operation", kNames, name);
}

Tensor aggregate_formula(const Graph& graph, Formula formula, std::vector<Tensor> operands,
                         Reduce reduce) {
  require(reduce == Reduce::kSum || reduce == Reduce::kMean, kOp, "reduce must be sum or mean");
  check_steps(formula);
  check_operands(graph, formula, operands);
  std::vector<Evaluate::Wanted> message{
      {static_cast<int>(formula.steps.size()) - 1, false, width_of(operands)}};
  auto op = std::make_shared<Evaluate>(graph.unweighted(), std::move(formula), std::move(message));
  Tensor total = std::move(nearhop::apply(std::move(op), std::move(operands)).front());
  if (reduce == Reduce::kSum) return total;
  Tensor divisors =
      clamp(graph.in_degrees().to(total.dtype()), 1, std::numeric_limits<double>::infinity());
  return div(std::move(total), std::move(divisors));
}

}  // namespace nearhop
