#include <nearhop/engine/check.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/tape.h>

#include <optional>

namespace nearhop {
namespace {

Device common_device(const Op& op, Inputs inputs, Inputs outputs = {}) {
  std::optional<Device> device;
  for (const Inputs tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) continue;
      if (!device) device = tensor.device();
      require(tensor.device() == *device, op.name(),
              "expected all tensors on one device, found {} and {}", *device, tensor.device());
    }
  }
  return device.value_or(Device{});
}

void run_or_record(const std::shared_ptr<const Op>& op, Device device, Inputs inputs,
                   Outputs outputs) {
  if (auto* const recorder = executor::Recorder::active()) {
    recorder->add_call(op, inputs, outputs);
  } else {
    executor::Step::run_kernel(*op, Context::current(device), inputs, outputs);
  }
}

// Reusing a dead input saves its size at the peak of a step, and a pass over fresh memory.
Tensor dead_input_like(const TensorSpec& spec, Inputs inputs, Positions candidates,
                       Positions kept) {
  if (executor::Recorder::active() != nullptr) return {};  // a plan knows better what is dead
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& input = inputs[i];
    if (candidates.contains(i) && !kept.contains(i) && input.is_sole_owner() &&
        input.spec() == spec && input.is_contiguous()) {
      return input.detach();
    }
  }
  return {};
}

Positions differentiated(Inputs inputs) {
  Positions positions;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!inputs[i].requires_grad()) continue;
    Captures::note(inputs[i]);
    if (is_grad_enabled()) positions.add(i);
  }
  return positions;
}

class GivenDerivative final : public Derivative {
 public:
  GivenDerivative(std::string_view name, std::function<void(Backward&)> backward)
      : name_(name), backward_(std::move(backward)) {}

  std::string_view name() const override { return name_; }
  void backward(Backward& pass) const override { backward_(pass); }

 private:
  std::string_view name_;
  std::function<void(Backward&)> backward_;
};

}  // namespace

void Op::run_gpu(const Context& context, Inputs /*inputs*/, Outputs /*outputs*/) const {
  fail(name(), "there is no kernel for {}", context.device());
}

void Derivative::backward(Backward& /*pass*/) const { fail(name(), "this op has no gradient"); }

std::vector<Tensor> apply(std::shared_ptr<const Op> op, std::vector<Tensor> inputs) {
  const std::vector<TensorSpec> specs = op->infer(inputs);
  const Device device = common_device(*op, inputs);

  const Positions needing_grad = differentiated(inputs);
  const Saved saved = needing_grad.empty() ? Saved{} : op->saved(needing_grad);

  std::vector<Tensor> outputs(specs.size());
  outputs.at(0) = dead_input_like(specs[0], inputs, op->traits().overwritable, saved.inputs);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (!outputs[i].defined()) outputs[i] = Tensor::empty(specs[i], device);
  }
  run_or_record(op, device, inputs, outputs);
  if (!needing_grad.empty()) Node::record(std::move(op), inputs, outputs, saved);
  return outputs;
}

Tensor with_backward(std::string_view name, const Tensor& result, Inputs inputs,
                     std::function<void(Backward&)> backward, Saved saved) {
  Tensor output = result.detach();
  if (!differentiated(inputs).empty()) {
    Node::record(std::make_shared<const GivenDerivative>(name, std::move(backward)), inputs,
                 {&output, 1}, saved);
  }
  return output;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void apply_in_place(std::shared_ptr<const Op> op, Inputs inputs, Outputs outputs) {
  const std::vector<TensorSpec> specs = op->infer(inputs);
  require(specs.size() == outputs.size(), op->name(), "expected {} outputs, found {}", specs.size(),
          outputs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    require_spec(op->name(), "an output", outputs[i], specs[i]);
  }
  const Device device = common_device(*op, inputs, outputs);
  const Uninterruptible whole_write;
  run_or_record(op, device, inputs, outputs);
}

}  // namespace nearhop
