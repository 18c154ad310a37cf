#include <nearhop/engine/check.h>
#include <nearhop/engine/recording.h>

namespace nearhop {

Recording::Forward Recording::forward(const TensorFunction& function, Inputs inputs,
                                      const std::vector<bool>& needs_grad) {
  const EnableGrad enable_grad;
  const Captures keeps_them_from_any_caller;
  // The history would keep the memory of a leaf alive, so the inputs descend from an empty one.
  const Tensor ancestor = Tensor::empty({{0}}).set_requires_grad();
  std::vector<Tensor> tracked(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < tracked.size(); ++i) {
    if (needs_grad.at(i)) tracked[i] = with_backward("input", inputs[i], {&ancestor, 1}, {});
    inputs_.push_back(Origin::of(tracked[i]));
  }

  Forward result;
  for (const Tensor& output : function(tracked)) {
    outputs_.push_back(Origin::of(output));
    result.outputs.push_back(output.detach());
  }
  for (Node* const node : nodes_between(outputs_, inputs_)) {
    for (auto* const slots : {&node->inputs, &node->outputs}) {
      for (Node::Slot& slot : *slots) {
        if (!slot.saved.defined()) continue;
        saving_slots_.push_back(&slot);
        result.saved.push_back(std::exchange(slot.saved, {}));
      }
    }
  }
  return result;
}

std::vector<Tensor> Recording::backward(Inputs saved, std::vector<Tensor> grads) {
  require(saved.size() == saving_slots_.size() && grads.size() == outputs_.size(), "backward",
          "expected {} saved tensors and {} gradients, found {} and {}", saving_slots_.size(),
          outputs_.size(), saved.size(), grads.size());
  const std::scoped_lock lock(mutex_);
  const auto give_back = [](Recording* recording) {
    for (Node::Slot* const slot : recording->saving_slots_) slot->saved = {};
  };
  const std::unique_ptr<Recording, decltype(give_back)> loan(this);
  for (std::size_t i = 0; i < saved.size(); ++i) {
    require_spec("backward", "a saved tensor", saved[i], saving_slots_[i]->spec);
    saving_slots_[i]->saved = saved[i];
    saving_slots_[i]->saved_version = saved[i].version();
  }
  return gradients(outputs_, std::move(grads), inputs_, /*retain_graph=*/true);
}

}  // namespace nearhop
